#include "runtime/ranks/ordered_sum.h"

#include "runtime/base/ordered_route.h"

namespace ingot {

namespace {

using format::Buffer;

/// Bytes of one transfer, in the part that the lane's member of `node` owns.
struct Segment {
  uint32_t transfer;
  int node;
  uint64_t offset;
  uint64_t size;
  /// Where they lie in a row of the staging.
  uint64_t place;
};

struct Piece {
  std::vector<Segment> segments;
  uint64_t size = 0;
};

/// The same for all lanes.
std::vector<Piece> piecesOf(const format::Collective& collective, int nodes) {
  const uint64_t room = collective.order()->piece_bytes();
  std::vector<Piece> pieces;
  const uint32_t transfers = collective.transfers() ? collective.transfers()->size() : 0;
  for (uint32_t transfer = 0; transfer < transfers; ++transfer) {
    const uint64_t part = collective.transfers()->Get(transfer)->to().size();
    for (int node = 0; node < nodes; ++node) {
      for (uint64_t offset = 0; offset < part;) {
        if (pieces.empty() || pieces.back().size == room)
          pieces.emplace_back();
        Piece& piece = pieces.back();
        const uint64_t size = std::min(part - offset, room - piece.size);
        piece.segments.push_back({transfer, node, offset, size, piece.size});
        piece.size += (size + kPieceAlignment - 1) / kPieceAlignment * kPieceAlignment;
        offset += size;
      }
    }
  }
  return pieces;
}

class Member {
public:
  Member(const format::Collective& collective, int position, OwnTerms own)
      : collective_(collective), position_(position), isInPlace_(own == OwnTerms::inPlace),
        nodeSize_(static_cast<int>(collective.order()->node_size())),
        nodes_(static_cast<int>(collective.group()->size()) / nodeSize_),
        node_(position / nodeSize_), pieces_(piecesOf(collective, nodes_)) {}

  int64_t rounds() const { return std::ssize(pieces_) + nodes_; }

  /// Two members may have several kinds of message in one round, so both list them in one order:
  /// terms, running sums and results, starts.
  const OrderedRound& plan(int64_t number) {
    round_ = {};
    const Piece& current = piece(number - node_);
    exchangeTerms(current);
    passOn(piece(number - node_ - 1));
    if (node_ > 0 && current.size > 0)
      receive(row(0, current), position_ - nodeSize_);
    for (const Segment& segment : piece(number - nodes_).segments)
      if (segment.node == node_)
        receive(resultOf(segment), inLane(nodes_ - 1));
    for (const Segment& segment : piece(number).segments) {
      if (segment.node == node_)
        send(startOf(segment), inLane(0));
      if (node_ == 0)
        receive(row(0, segment), inLane(segment.node));
    }
    addSums(current);
    return round_;
  }

private:
  const Piece& piece(int64_t number) const {
    static const Piece kNone;
    return number >= 0 && number < std::ssize(pieces_) ? pieces_[number] : kNone;
  }

  int inLane(int node) const { return position_ + ((node - node_) * nodeSize_); }
  int inNode(int lane) const { return (node_ * nodeSize_) + lane; }
  bool isLast() const { return node_ == nodes_ - 1; }
  bool isSkipped(int peer) const { return isInPlace_ && peer == position_; }

  static Buffer within(const Buffer& buffer, const Segment& segment, uint64_t skipped = 0) {
    return {buffer.space(), buffer.offset() + skipped + segment.offset, segment.size};
  }
  Buffer startOf(const Segment& segment) const {
    return within(*collective_.order()->starts()->Get(segment.transfer), segment);
  }
  Buffer resultOf(const Segment& segment) const {
    return within(collective_.transfers()->Get(segment.transfer)->to(), segment);
  }
  Buffer termOf(const Segment& segment, int lane) const {
    const format::Transfer& transfer = *collective_.transfers()->Get(segment.transfer);
    return within(transfer.from(), segment,
                  ((segment.node * nodeSize_) + lane) * transfer.to().size());
  }
  Buffer row(int number, const Piece& piece) const {
    return {kStagingSpace, number * collective_.order()->piece_bytes(), piece.size};
  }
  Buffer row(int number, const Segment& segment) const {
    return {kStagingSpace, (number * collective_.order()->piece_bytes()) + segment.place,
            segment.size};
  }

  void send(const Buffer& bytes, int peer) {
    if (!isSkipped(peer))
      round_.sends.push_back({bytes, peer});
  }
  void receive(const Buffer& bytes, int peer) {
    if (!isSkipped(peer))
      round_.receives.push_back({bytes, peer});
  }

  void exchangeTerms(const Piece& piece) {
    for (const Segment& segment : piece.segments) {
      // Each member starts with its neighbour, so that not all turn to the first at once.
      for (int distance = 1; distance <= nodeSize_; ++distance) {
        const int lane = (position_ + distance) % nodeSize_;
        send(termOf(segment, lane), inNode(lane));
        receive(row(1 + lane, segment), inNode(lane));
      }
    }
  }

  void passOn(const Piece& piece) {
    if (isLast()) {
      for (const Segment& segment : piece.segments)
        send(row(nodeSize_ + 1, segment), inLane(segment.node));
    } else if (piece.size > 0) {
      send(row(nodeSize_ + 1, piece), position_ + nodeSize_);
    }
  }

  OrderedRound::Sum& addSumOfRows(const auto& extent) {
    OrderedRound::Sum& sum = round_.sums.emplace_back();
    sum.to = row(nodeSize_ + 1, extent);
    for (int number = 0; number <= nodeSize_; ++number)
      sum.terms.push_back(row(number, extent));
    return sum;
  }

  void addSums(const Piece& piece) {
    if (!isInPlace_) {
      if (piece.size > 0)
        addSumOfRows(piece);
      return;
    }
    const int lane = position_ % nodeSize_;
    for (const Segment& segment : piece.segments) {
      OrderedRound::Sum& sum = addSumOfRows(segment);
      sum.terms[1 + lane] = termOf(segment, lane);
      if (segment.node == node_ && node_ == 0)
        sum.terms[0] = startOf(segment);
      if (segment.node == node_ && isLast())
        sum.to = resultOf(segment);
    }
  }

  const format::Collective& collective_;
  int position_;
  bool isInPlace_;
  int nodeSize_, nodes_, node_;
  std::vector<Piece> pieces_;
  OrderedRound round_;
};

} // namespace

void forEachRound(const format::Collective& collective, int position, OwnTerms own,
                  const std::function<void(const OrderedRound&)>& visit) {
  Member member(collective, position, own);
  for (int64_t number = 0; number < member.rounds(); ++number) {
    const OrderedRound& round = member.plan(number);
    if (!round.sends.empty() || !round.receives.empty() || !round.sums.empty())
      visit(round);
  }
}

} // namespace ingot

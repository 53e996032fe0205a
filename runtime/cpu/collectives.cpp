#include "runtime/cpu/collectives.h"

#include "runtime/base/ordered_route.h"
#include "runtime/cpu/float_mode.h"
#include "runtime/program/reader.h"
#include "runtime/ranks/combine.h"
#include "runtime/ranks/ordered_sum.h"

#include <algorithm>
#include <utility>

namespace ingot::cpu {

namespace {

using format::CollectiveKind;
using Bytes = std::span<std::byte>;

/// Up to this size an all-reduce sends everything to everybody, which saves waiting twice.
constexpr size_t kSmallBytes = 16_KiB;

size_t roundUp(size_t bytes) { return (bytes + format::kAlignment - 1) & -format::kAlignment; }

/// The part of [offset, offset + size) that lies within `bytes`.
Bytes slice(Bytes bytes, size_t offset, size_t size) {
  offset = std::min(offset, bytes.size());
  return bytes.subspan(offset, std::min(size, bytes.size() - offset));
}

/// Cuts a collective into rounds. The cuts depend on sizes alone, so all members make the same.
class Planner {
public:
  Planner(const format::RankGroup& group, int rank, Bytes staging)
      : group_(group), rank_(rank), size_(static_cast<int>(group.size())),
        position_(positionIn(group, rank)), staging_(staging) {}

  void add(CollectiveKind kind, Bytes from, Bytes to) {
    if (size_ == 1) {
      last_.meanwhile.push_back({to, {from.data()}});
    } else if (kind == CollectiveKind::AllGather) {
      deal(from, 0, to, from.size());
    } else if (kind == CollectiveKind::AllToAll) {
      deal(from, from.size() / size_, to, from.size() / size_);
    } else if (kind == CollectiveKind::ReduceScatter) {
      reduce(from, to.size(), to.size(), to);
    } else if (from.size() <= kSmallBytes) {
      reduce(from, 0, from.size(), to);
    } else {
      const size_t part = roundUp((from.size() + size_ - 1) / size_);
      const Bytes mine = slice(to, position_ * part, part);
      reduce(from, part, part, mine);
      deal(mine, 0, to, part);
    }
  }

  std::vector<Round> finish() && {
    if (!last_.sends.empty() || !last_.receives.empty() || !last_.meanwhile.empty())
      rounds_.push_back(std::move(last_));
    return std::move(rounds_);
  }

private:
  int peer(int position) const { return memberOf(group_, rank_, position); }

  /// Member i gets the `part` of `from` at i `stride`, and what it sends becomes part i of `to`.
  void deal(Bytes from, size_t stride, Bytes to, size_t part) {
    // Each member starts with its neighbour, so that not all turn to member 0 at once.
    for (int distance = 1; distance < size_; ++distance) {
      const int member = (position_ + distance) % size_;
      last_.sends.push_back({slice(from, member * stride, part), peer(member)});
      last_.receives.push_back({slice(to, member * part, part), peer(member)});
    }
    const Bytes own = slice(from, position_ * stride, part);
    if (const Bytes place = slice(to, position_ * part, part); place.data() != own.data())
      last_.meanwhile.push_back({place, {own.data()}});
  }

  /// Member i combines the `part` at i `stride` of all members' `from`, and this one does into
  /// `to`.
  void reduce(Bytes from, size_t stride, size_t part, Bytes to) {
    const size_t room = staging_.size() / (size_ - 1) & -format::kAlignment;
    for (size_t offset = 0; offset < part;) {
      if (rounds_.empty() || staged_ == room) {
        rounds_.emplace_back();
        staged_ = 0;
      }
      Round& round = rounds_.back();
      const size_t piece = std::min(part - offset, room - staged_);
      Round::Fold fold = {slice(to, offset, piece), {}};
      for (int member = 0, others = 0; member < size_; ++member) {
        const Bytes operand = slice(from, (member * stride) + offset, piece);
        if (member == position_) {
          fold.operands.push_back(operand.data());
          continue;
        }
        const Bytes slot = staging_.subspan((others++ * room) + staged_, fold.to.size());
        round.sends.push_back({operand, peer(member)});
        round.receives.push_back({slot, peer(member)});
        fold.operands.push_back(slot.data());
      }
      round.afterwards.push_back(std::move(fold));
      staged_ += roundUp(piece);
      offset += piece;
    }
  }

  format::RankGroup group_;
  int rank_, size_, position_;
  Bytes staging_;
  /// The rounds that reduce, and what each other member has sent in the latest of them.
  std::vector<Round> rounds_;
  size_t staged_ = 0;
  /// The round with all messages that need no staging.
  Round last_;
};

std::vector<Round> orderedRounds(const format::Collective& collective, int rank,
                                 const auto& bytesOf) {
  const format::RankGroup& group = *collective.group();
  std::vector<Round> rounds;
  const auto add = [&](const OrderedRound& planned) {
    Round& round = rounds.emplace_back();
    for (const auto& [bytes, peer] : planned.sends)
      round.sends.push_back({bytesOf(bytes), memberOf(group, rank, peer)});
    for (const auto& [bytes, peer] : planned.receives)
      round.receives.push_back({bytesOf(bytes), memberOf(group, rank, peer)});
    for (const auto& [to, terms] : planned.sums) {
      round.afterwards.push_back({bytesOf(to), {}});
      for (const format::Buffer& term : terms)
        round.afterwards.back().operands.push_back(bytesOf(term).data());
    }
  };
  forEachRound(collective, positionIn(group, rank), OwnTerms::inPlace, add);
  return rounds;
}

void run(const Exchange& exchange, std::span<const Round::Fold> folds) {
  const KernelFloatMode mode;
  for (const auto& [to, operands] : folds) {
    if (operands.size() == 1)
      std::copy_n(operands[0], to.size(), to.data());
    for (size_t i = 1; i < operands.size(); ++i)
      combine(exchange.reducer, exchange.element, to.data(), i == 1 ? operands[0] : to.data(),
              operands[i], to.size());
  }
}

} // namespace

CollectiveStream::CollectiveStream(const Memory& memory, const World& world)
    : memory_(memory), world_(world) {}

Exchange CollectiveStream::prepare(const format::Collective& collective, StageSlot slot) {
  if (collective.kind() >= CollectiveKind::ReduceScatter && staging_.empty())
    staging_.resize(cpuStagingBytes(world_.size()));
  const auto bytesOf = [&](const format::Buffer& buffer) {
    if (buffer.space() == kStagingSpace)
      return Bytes(staging_).subspan(buffer.offset(), buffer.size());
    return Bytes(memory_.address(slot(buffer)), buffer.size());
  };
  if (collective.order())
    return {collective.reducer(), collective.element(),
            orderedRounds(collective, world_.rank(), bytesOf)};
  Planner planner(*collective.group(), world_.rank(), staging_);
  for (const format::Transfer* transfer : items(collective.transfers()))
    planner.add(collective.kind(), bytesOf(transfer->from()), bytesOf(transfer->to()));
  return {collective.reducer(), collective.element(), std::move(planner).finish()};
}

void CollectiveStream::start(const Exchange& exchange) {
  queue_.push_back(&exchange);
  advance();
}

bool CollectiveStream::advance() {
  for (; head_ < queue_.size(); ++head_, round_ = 0) {
    const Exchange& exchange = *queue_[head_];
    for (; round_ < exchange.rounds.size(); ++round_, isPosted_ = false) {
      const Round& round = exchange.rounds[round_];
      if (!std::exchange(isPosted_, true)) {
        for (const auto& [bytes, peer] : round.sends)
          traffic_.send(bytes, peer);
        for (const auto& [bytes, peer] : round.receives)
          traffic_.receive(bytes, peer);
        run(exchange, round.meanwhile);
      }
      if (!traffic_.poll())
        return false;
      run(exchange, round.afterwards);
    }
  }
  queue_.clear();
  head_ = 0;
  return true;
}

void CollectiveStream::waitForAllBut(size_t latest) {
  while (!advance() && unfinished() > latest)
    traffic_.wait(world_.timeoutSeconds());
}

} // namespace ingot::cpu

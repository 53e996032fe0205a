#include "training/text/added_tokens.h"

#include <algorithm>

namespace ingot {

namespace {

bool isSpace(Character character) { return classOf(character.code) == CharacterClass::space; }

} // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::ranges::sort(tokens_, {}, &AddedToken::content);
  for (const AddedToken& token : tokens_)
    firstBytes_.set(static_cast<uint8_t>(token.content.front()));
}

const AddedToken* AddedTokens::startOf(std::string_view text) const {
  if (!firstBytes_[static_cast<uint8_t>(text.front())])
    return nullptr;
  // Take the last token that does not sort after the text. If the text does not start with that
  // token, only a token within their common prefix can start the text.
  while (true) {
    const auto after = std::ranges::upper_bound(tokens_, text, std::less(), &AddedToken::content);
    if (after == tokens_.begin())
      return nullptr;
    const AddedToken& token = *(after - 1);
    if (text.starts_with(token.content))
      return &token;
    text = {text.begin(), std::ranges::mismatch(text, token.content).in1};
  }
}

void AddedTokens::forEachPart(
    std::string_view text, const std::function<bool(std::string_view, const AddedToken&)>& hides,
    const std::function<void(std::string_view, const AddedToken*)>& visit) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = startOf(text.substr(at));
    if (!token || hides(text.substr(at, token->content.size()), *token)) {
      ++at;
      continue;
    }
    std::string_view before = text.substr(done, at - std::min(at, done));
    while (token->stripsLeft && !before.empty() && isSpace(lastCharacter(before)))
      before.remove_suffix(lastCharacter(before).bytes);
    if (!before.empty())
      visit(before, nullptr);
    const size_t start = std::min(at, done + before.size());
    done = at += token->content.size();
    while (token->stripsRight && done < text.size() && isSpace(firstCharacter(text.substr(done))))
      done += firstCharacter(text.substr(done)).bytes;
    visit(text.substr(start, done - start), token);
  }
  if (done < text.size())
    visit(text.substr(done), nullptr);
}

} // namespace ingot

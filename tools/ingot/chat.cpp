// `ingot chat`: each line of standard input is a user's message.

#include "runtime/base/warn.h"
#include "tools/ingot/commands.h"
#include "tools/shared/results.h"

#include <ingot/models/commands.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>

namespace ingot::cli {

namespace {

/// A line that ends in a backslash goes on in the next. Nothing at the end of the input.
std::optional<std::string> readMessage(bool isTerminal) {
  std::string message;
  for (std::string line;;) {
    if (isTerminal)
      fmt::print(stderr, "{}", message.empty() ? "> " : ". ");
    if (!std::getline(std::cin, line)) {
      if (isTerminal)
        fmt::print(stderr, "\n");
      return message.empty() ? std::nullopt : std::optional(message);
    }
    if (line.ends_with('\r'))
      line.pop_back();
    message += line;
    if (line.ends_with('\\'))
      message.back() = '\n';
    else if (!message.empty())
      return message;
  }
}

void printReply(const Flags& flags, const ChatReply& reply, int64_t context) {
  constexpr const char* kEnds[] = {"turn", "tokens", "context"};
  printResults(flags,
               {{"reply", reply.text},
                {"end", kEnds[static_cast<int>(reply.end)]},
                {"prompt_tokens", reply.promptTokens},
                {"reply_tokens", reply.replyTokens},
                {"computed_tokens", reply.computedTokens},
                {"forgotten", reply.forgotten}},
               "\n");
  std::fflush(stdout);
  if (reply.forgotten > 0)
    note("the context of {} tokens was full, so the model no longer sees the {} oldest messages; "
         "--seq sets the context",
         context, reply.forgotten);
  if (reply.end == ChatReply::End::context)
    note("the reply is cut short, as it has filled the context of {} tokens", context);
  if (reply.end == ChatReply::End::tokens)
    note("the reply is cut short after {} tokens; --tokens allows more", reply.replyTokens);
}

} // namespace

void runChat(Flags& flags) {
  if (!flags.json)
    flags.options.sample.onText = [&](size_t /*prompt*/, std::string_view piece) {
      printResults(flags, {}, std::string(piece));
      std::fflush(stdout);
    };
  models::ModelChat model(flags.model, flags.options);
  const bool isTerminal = isatty(STDIN_FILENO) != 0;
  if (isTerminal)
    note("Enter sends a message, unless a backslash ends the line. Ctrl-D ends the chat.");
  while (const std::optional<std::string> message = readMessage(isTerminal)) {
    try {
      printReply(flags, model.chat().say(*message), model.context());
    } catch (const InputError& error) {
      // A person can try again, but later lines of a pipe would answer a reply that never came.
      if (!isTerminal)
        throw;
      warn(error.what());
    }
  }
}

} // namespace ingot::cli

// Answers chat_templates.py and sentencepiece_models.py. Each line of standard input is a request
// for the tokenizer in a folder: a "template" to take up, a "text" or a chat "record" to encode.

#include <ingot/chat.h>
#include <ingot/error.h>
#include <nlohmann/json.hpp>

#include <iostream>

int main(int argc, char** argv) {
  using Json = nlohmann::ordered_json;
  if (argc != 2)
    return 2;
  const ingot::Tokenizer tokenizer = ingot::Tokenizer::load(argv[1]);
  std::optional<ingot::ChatFormat> format;
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    Json answer = Json::object();
    try {
      if (request.contains("template")) {
        format.reset();
        format.emplace(tokenizer.withChatTemplate(request["template"]));
      } else if (request.contains("text")) {
        const std::vector<int32_t> ids = tokenizer.encode(request["text"].get<std::string>());
        answer = {{"ids", ids}, {"text", tokenizer.decodeText(ids)}};
      } else if (format) {
        const std::string record = request["record"].dump();
        const bool promptsReply = request["prompts"];
        answer["text"] = format->render(record, promptsReply);
        const ingot::EncodedChat chat =
            promptsReply ? ingot::EncodedChat{format->prompt(record)} : format->encode(record);
        answer["ids"] = chat.ids;
        for (const auto& [begin, end] : chat.learnt)
          answer["learnt"].push_back({begin, end});
      }
    } catch (const ingot::InputError& error) {
      answer["error"] = error.what();
    }
    std::cout << answer.dump() << '\n';
  }
}

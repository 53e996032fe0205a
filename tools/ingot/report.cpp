// `ingot report`

#include "tools/ingot/commands.h"
#include "tools/shared/outputs.h"

#include <ingot/report.h>

namespace ingot::cli {

namespace {

class WriteReport final : public Command {
public:
  std::vector<FlagGroup> flags() override {
    return {{"Arguments", {{"LOG", "", "The --log of a run, which may still go on", text(log_)}}},
            {"Options",
             {outputFlag({"-o", "FILE.html", "Where to write the page", text(file_)}, file_,
                         kReportOutput),
              {"--program", "FILE", "The run's program, for its memory and its precision",
               text(program_)}}}};
  }

  void run() const override {
    if (log_.empty() || file_.empty())
      throw InputError("name a log and a page to write: ingot report log.jsonl -o run.html");
    Report report = {.title = log_, .history = History::ofLog(log_)};
    if (!program_.empty())
      report.program = Program::load(program_);
    writeReport(report, file_);
  }

private:
  std::string log_;
  std::string file_;
  std::string program_;
};

} // namespace

std::unique_ptr<Command> reportCommand() { return std::make_unique<WriteReport>(); }

} // namespace ingot::cli

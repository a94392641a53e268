#include <levin/objective/report_data.h>
#include <levin/train/log/loss_log.h>

namespace levin::detail {

void log_with_supervised(MeterSet& meters, std::string_view name,
                         const at::Tensor& rest, const Report& report,
                         const LogStyle& style, double weight) {
  if (rest.defined()) {
    meters.add(name, LoggedValue::of(rest), style, weight);
  }
  for (const TermReport& term : report.terms()) {
    if (const TermData& own = term.data(); own.is_supervised()) {
      meters.add_counted(name, own.label,
                         LoggedValue::of(own.term.value, own.weight), style,
                         LoggedValue::of(own.count));
    }
  }
}

}  // namespace levin::detail

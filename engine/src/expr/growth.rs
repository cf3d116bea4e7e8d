//! Estimates the size of a result that may be many times larger than its arguments, before it is computed.

use super::Op;
use super::function::Function;
use crate::Value;
use crate::limits::VALUE_BYTES;

/// Returns the estimate in bytes, or zero for an operation whose result can safely be computed first and measured
/// afterwards.
pub(super) fn estimated_size(op: Op, arguments: &[Value]) -> usize {
    let text = |position: usize| arguments.get(position).and_then(Value::to_text).unwrap_or_default();
    let all = || arguments.iter().map(Value::size).fold(0, usize::saturating_add);
    let matches = || text(0).matches(&text(1)).count();
    match (op, arguments) {
        // The items of `[a, a, a]` share their memory only until they are copied or written out.
        (Op::Function(Function::Flatten | Function::Compact | Function::Merge), _) => all(),
        _ if !arguments.iter().all(Value::is_known) => 0,
        (Op::Join | Op::Function(Function::ToJson | Function::ToYaml | Function::Excluding), _) => all(),
        (Op::Function(Function::Replace), _) => matches().saturating_mul(text(2).len()),
        (Op::Function(Function::Split), _) => matches().saturating_mul(VALUE_BYTES),
        (Op::Function(Function::Join), [list, _]) => {
            list.items().len().saturating_mul(text(1).len()).saturating_add(all())
        }
        (Op::Function(Function::FromJson), _) => text(0).matches([',', '[']).count().saturating_mul(VALUE_BYTES),
        _ => 0,
    }
}

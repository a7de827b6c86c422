//! Works out which x86 processors a package needs, and checks that against `require.cpu`.

use std::collections::BTreeSet;

use super::context::{Audit, Unit};
use super::finding::Code;
use super::report::Cpu;
use crate::binary::CpuLevel;

/// Returns the instruction sets that `native` uses, or `None` if it is not x86 code or was not decoded.
pub(super) fn check(audit: &mut Audit, native: &[&Unit]) -> Option<Cpu> {
    let is_x86 = |unit: &&Unit| unit.image.arch.as_ref().is_ok_and(|arch| arch.is_x86());
    if !audit.facts.depth.cpu || !native.iter().any(is_x86) {
        // All that is known then is the level that the binaries are marked with.
        let marked = native
            .iter()
            .filter_map(|unit| unit.image.details.isa_level);
        audit.needs.cpu = marked.max().map(|level| level.to_string());
        return None;
    }
    let mut cpu = Cpu {
        level: CpuLevel::Baseline,
        sets: BTreeSet::new(),
    };
    for unit in native {
        let sets = &unit.image.cpu;
        cpu.sets.extend(sets.keys().cloned());
        let Some((set, highest)) = sets.iter().max_by_key(|(_, sighting)| sighting.level) else {
            continue;
        };
        cpu.level = cpu.level.max(highest.level);
        if let Some(limit) = audit.require.cpu
            && highest.level > limit
        {
            let problem = format!(
                "uses {set} (`{}` at offset {:#x}), which needs {}, but `require.cpu` is {limit}",
                highest.mnemonic, highest.offset, highest.level
            );
            let finding = unit.finding(Code::RequireCpu, problem);
            audit.report(finding.with_symbol(Some(&highest.mnemonic)));
        }
    }
    audit.needs.cpu = Some(cpu.level.to_string());
    Some(cpu)
}

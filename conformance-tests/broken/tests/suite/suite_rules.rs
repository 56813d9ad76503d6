//! The written contract and the cases stay in step.

use udsink_conformance::Profile;

use crate::support::sdk;

const CONTRACT: &str = include_str!("../../../../docs/protocol.md");

#[test]
fn the_contract_has_one_rule_for_each_case_and_no_other() {
    let mut due: Vec<String> = (sdk("").cases().unwrap().iter())
        .map(|case| {
            let (id, level, profile) = (case.id, case.level, case.profile);
            format!(
                "| `{id}` | {level} | {profile} | {} | {} |",
                case.rule, case.otherwise
            )
        })
        .collect();
    let is_rule = |line: &&str| line.contains("` | MUST |") || line.contains("` | SHOULD |");
    let mut written: Vec<&str> = CONTRACT.lines().filter(is_rule).collect();
    written.retain(|row| {
        let index = due.iter().position(|rule| rule == row);
        index.map(|index| due.remove(index)).is_none()
    });
    assert!(
        written.is_empty() && due.is_empty(),
        "docs/protocol.md should lose:\n{}\nand gain:\n{}",
        written.join("\n"),
        due.join("\n")
    );
}

#[test]
fn the_manual_counts_the_cases() {
    let manual = include_str!("../../../../docs/conformance.md");
    let all = sdk("").cases().unwrap().len();
    let sink = sdk("").profile(Profile::Sink).cases().unwrap().len();
    assert!(
        manual.contains(&format!("`sink` has {sink} cases")),
        "{sink}"
    );
    assert!(
        manual.contains(&format!("`sdk` adds {} ", all - sink)),
        "{all}"
    );
}

use std::process::Command;

use crate::scratch::{Exits, Scratch};

#[test]
fn every_command_has_examples_whose_flags_exist() {
    let scratch = Scratch::new();
    for command in ["run", "check", "bench", "new", "completions"] {
        let help = scratch.udsink(&format!("{command} --help")).exits(0).out;
        let (flags, examples) = help.split_once("Examples:").expect(command);
        assert!(examples.contains(&format!("udsink {command} ")), "{help}");
        let ours = (examples.lines()).map(|line| line.split(" -- ").next().unwrap());
        for flag in ours
            .flat_map(str::split_whitespace)
            .filter(|word| word.starts_with("--"))
        {
            assert!(flags.contains(flag), "{command} has no {flag}");
        }
    }
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let scratch = Scratch::new();
    let script = scratch.udsink("completions bash").exits(0).out;
    std::fs::write(scratch.path("completions"), script).unwrap();
    let complete = r#"source "$0"; COMP_WORDS=(udsink "$@"); COMP_CWORD=$#
        _udsink udsink "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("be", "bench\n"),
        ("run --on-", "--on-failure --on-success\n"),
        ("run --format r", "records\n"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete]).arg(scratch.path("completions"));
        assert_eq!(bash.args(typed.split(' ')).exits(0).out, offered);
    }
}

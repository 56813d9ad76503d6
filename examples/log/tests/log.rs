use udsink_testkit::Example;

const LOG: Example = Example {
    binary: env!("CARGO_BIN_EXE_example-log"),
    env: &[],
};

#[test]
fn values_are_printed_as_text() {
    let expected = "primary sink got [\"de\"] größer\n\
                    primary sink got [] two\\nlines\n\
                    primary sink got [] \\xff\\x00\n";
    assert_eq!(LOG.run("messages.jsonl", &[]).stdout, expected);
}

#[test]
fn it_conforms_in_every_role() {
    LOG.check(
        "messages.jsonl",
        &["--roles", "primary,fallback,on-success"],
    );
}

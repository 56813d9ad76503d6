use udsink_testkit::Example;

#[test]
fn it_acknowledges_everything_and_conforms() {
    let blackhole = Example {
        binary: env!("CARGO_BIN_EXE_example-blackhole"),
        env: &[],
    };
    assert_eq!(
        blackhole.run("../log/messages.jsonl", &[]).statuses(),
        ["success"; 3]
    );
    blackhole.check("../log/messages.jsonl", &[]);
}

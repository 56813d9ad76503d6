use std::fs;

use udsink_testkit::Example;

const BINARY: &str = env!("CARGO_BIN_EXE_example-csv");

#[test]
fn each_key_path_has_a_file_whose_header_grows_and_lasts_across_runs() {
    let dir = tempfile::tempdir().unwrap();
    let env = &[("OUT_DIR", dir.path().to_str().unwrap())];
    for _ in 0..2 {
        let run = Example {
            binary: BINARY,
            env,
        }
        .run("sales.jsonl", &[]);
        assert_eq!(
            run.statuses(),
            [&["success"; 5][..], &["fallback"]].concat()
        );
    }
    let read = |name: &str| fs::read_to_string(dir.path().join(name)).unwrap();
    let names = fs::read_dir(dir.path().join("eu")).unwrap();
    let mut names = Vec::from_iter(names.map(|entry| entry.unwrap().file_name()));
    names.retain(|name| name != "tea.csv");
    let [rotated] = &names[..] else {
        panic!("{names:?}")
    };
    let tea = [
        "1,4.50,\"green, loose\"",
        "4,9,\"a \"\"gift\"\"\nfor Ann\"",
        "5,,'=1+1",
    ];
    let narrow = format!("order,price,note\n{}\n", tea.join("\n"));
    assert_eq!(read(&format!("eu/{}", rotated.display())), narrow);
    let black = "6,,,black\n";
    let tea = tea.join(",\n");
    let wide = format!("order,price,note,colour\n{black}{tea},\n{black}");
    assert_eq!(read("eu/tea.csv"), wide);
    assert_eq!(
        read("us/coffee.csv"),
        "order,price\n2,12\n3,-12\n2,12\n3,-12\n"
    );
}

#[test]
fn it_conforms() {
    let dir = tempfile::tempdir().unwrap();
    let env = &[("OUT_DIR", dir.path().to_str().unwrap())];
    Example {
        binary: BINARY,
        env,
    }
    .check("sales.jsonl", &[]);
}

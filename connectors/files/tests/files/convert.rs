use udsink::{Datum, Poison, convert, testing};

fn datum(value: impl Into<Vec<u8>>) -> Datum {
    testing::request(value).into()
}

fn reason<T: std::fmt::Debug>(result: Result<T, Poison>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn json_becomes_csv() {
    for (json, csv) in [
        (
            r#"{"z":1.50,"a":"x, \"y\"\n"}"#,
            "z,a\n1.50,\"x, \"\"y\"\"\n\"\n",
        ),
        (
            r#" [{"b":1},{"a":true,"b":null},{}]"#,
            "b,a\n1,\n,true\n,\n",
        ),
        (
            r#"{"n":{"k":[1]},"big":12345678901234567890123}"#,
            "n,big\n\"{\"\"k\"\":[1]}\",12345678901234567890123\n",
        ),
        (
            r#"{"=a":"=1+1","b":-1,"c":"-1","d":" @x"}"#,
            "'=a,b,c,d\n'=1+1,-1,-1,' @x\n",
        ),
        (r#"{"only":null}"#, "only\n\"\"\n"),
        ("[]", ""),
    ] {
        assert_eq!(convert::csv(&datum(json)).unwrap(), csv);
    }
    for json in ["7", "[1]", r#"{"a":"#, ""] {
        assert!(
            reason(convert::csv(&datum(json))).contains("not a JSON object or an array of objects")
        );
    }
    let sparse: Vec<_> = (0..8000).map(|key| format!(r#"{{"{key}":0}}"#)).collect();
    assert!(reason(convert::csv(&datum(format!("[{}]", sparse.join(","))))).contains("cells"));
}

#[test]
fn a_value_in_a_schema_registrys_format_is_named() {
    for value in [
        &b"\0\0\0\x01\x07\x06tea\xff"[..],
        b"\0\0\0\x01\x07{}",
        b"\0\0\0\x01\x07",
    ] {
        let said = reason(convert::csv(&datum(value)));
        assert!(
            said.contains("a schema registry's format, with the schema id 263"),
            "{said}"
        );
    }
    assert!(!reason(convert::csv(&datum(*b"\0\0"))).contains("registry"));
}

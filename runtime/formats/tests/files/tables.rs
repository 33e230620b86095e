//! CSV and TSV files.

use super::*;

const TABLE: &str = "[[1.5, 60.0], [-2.0, 72.5]]";

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let text = "größe,weight\n1.5,60\n-2,72.5\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let encodings: [Vec<u8>; 2] = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
    let spellings = [
        text,
        "\u{feff}GRÖßE,Weight\r\n1.5,60\r\n-2,72.5",
        "größe,weight\r1.5,60\r\r-2,72.5\r\u{1a}",
        "größe;weight\n1,5;60\n-2;72,5\n",
        "größe;weight\n1.5;60\n-2;72,5\n",
        "größe\tweight\n1,5\t60\n\u{2212}2\t72,5\n",
        "sep=;\nHeights, weights;\n;\ngröße;weight\n1,5;60\n;\n-2;72,5\n;\n\n",
        "\"Best\" pupils\n\n\"größe\" , \"weight\"\n \"1.5\",\t60\n-2\u{a0}, '7.25e1'\n",
        ",größe,weight,,\n,1.5,60,,\n,-2,72.5\n",
    ];
    for contents in spellings.map(Vec::from).into_iter().chain(encodings) {
        assert_reads("a.csv", &contents, &TableOptions::default(), TABLE);
        assert_reads("a.tsv", &contents, &options("columns=weight,größe"), "[[60.0, 1.5], [72.5, -2.0]]");
    }
}

#[test]
fn commas_separate_unless_the_table_shows_otherwise() {
    for (name, text, expected) in [
        ("a.csv", "1,5\n2,75\n", "[[1.0, 5.0], [2.0, 75.0]]"),
        ("a.tsv", "1,5\n2,75\n", "[[1.5], [2.75]]"),
        ("a.csv", "1,5;2,5\n", "[[1.5, 2.5]]"),
        ("a.csv", "1,250;2,5\n", "[[1.25, 2.5]]"),
        ("a.csv", "# a note\n1,5\n2,75\n", "[[1.0, 5.0], [2.0, 75.0]]"),
        ("a.csv", "height\n1,5\n2\n", "[[1.5], [2.0]]"),
        ("a.csv", "height\n1,5\n2,75\n", "row 2, column 1: the comma in `1,5` may or may not be a decimal comma"),
        ("a.csv", "height\n999\n1,250\n", "row 3, column 1 (`height`): the `,` in `1,250` may be"),
        ("a.csv", "# a note\n1.5,nan,-inf\n", "[[1.5, nan, -inf]]"),
    ] {
        assert_reads(name, text, &TableOptions::default(), expected);
    }
}

#[test]
fn a_fault_is_named_with_its_row_and_column() {
    for (text, expected) in [
        ("a,b\n\n1,x\n", "row 3, column 2 (`b`): `x` is not a number"),
        ("a,b\n1,\n", "row 2, column 2 (`b`): it is empty"),
        ("a,b\nNA,NA\n1,2\n", "row 2, column 1 (`a`): `NA` is not a number"),
        ("a,b\n$1,$2\n1,2\n", "row 2, column 1 (`a`): `$1` is not a number"),
        ("a,b\n1,2\nTotal,2\n", "row 3, column 1 (`a`): `Total` is not a number"),
        ("a,b\n\"1,250\",2\n", "row 2, column 1 (`a`): `1,250` is not a number"),
        ("a;b\n1.250,5;2\n", "`1.250,5` is not a number"),
        ("a;b\n1.250;2,5\n", "row 2, column 1 (`a`): the table has both `1.250` and `2,5`"),
        ("1,2\n3\n", "row 2, column 2: this row has 1 cell, but row 1 has 2"),
        ("1,2\n3,4,5\n", "row 2, column 3: this row has 3 cells, but row 1 has 2"),
        ("a,b\n1,5,60\n", "row 2, column 3: this row has 3 cells, but row 1 has 2"),
        ("1,2\n3,\"4\n5,6\n", "row 2, column 2: a quote opens here"),
        ("k,x\n\"a,1\n\"b,2\n", "row 2, column 1: a quote opens here"),
        ("a,b\r\n\r\n\r\n1,x\r\n", "row 4, column 2"),
        ("a|b\n1|2\n", "row 2, column 1 (`a|b`): `1|2` is not a number"),
        ("a,b\n", "row 1, column 1: `a` is not a number, and no row has one"),
        ("", "the table is empty"),
        ("1\0,\0", "if it is UTF-16, say `encoding="),
        ("PK\x03\x04", "it is a workbook"),
    ] {
        assert_reads("a.csv", text, &TableOptions::default(), expected);
    }
}

#[test]
fn a_mark_that_may_separate_thousands_needs_decimal() {
    assert_tables(&[
        ("a\tb\n1,234\t980\n12,000\t7\n", "", "the `,` in `1,234` may be a decimal mark, or may separate thousands"),
        ("a\tb\n1,234\t980\n", "dtype=i64", "`decimal=\".\"`"),
        ("a\tb\n1,234\t980\n12,000\t7\n", "decimal=.", "[[1234.0, 980.0], [12000.0, 7.0]]"),
        ("a\tb\n1,250\t980\n12,000\t7\n", "decimal=,", "[[1.25, 980.0], [12.0, 7.0]]"),
        ("a;b\n1.250;2\n", "", "row 2, column 1 (`a`): the `.` in `1.250`"),
        ("a;b\n1.250;2\n", "decimal=,", "[[1250.0, 2.0]]"),
        ("a;b\n1.250;2\n", "decimal=.", "[[1.25, 2.0]]"),
        ("a;b\n1.250;0.125\n", "", "[[1.25, 0.125]]"),
        ("a;b\n1,250;2,5\n", "columns=a", "[[1.25]]"),
        ("a\tb\n1.250\t2\n", "", "[[1.25, 2.0]]"),
        ("a\n1.250\n", "", "[[1.25]]"),
        ("a;b\n-1.250,5;1 000\n", "decimal=,", "[[-1250.5, 1000.0]]"),
        ("a;b\n1.5;2\n", "decimal=,", "`1.5` is not a number"),
        ("a,b\n\"1,234,567.5\",2\n", "", "`decimal=\".\"`"),
        ("a,b\n\"1,234.5\",2\n", "decimal=.", "[[1234.5, 2.0]]"),
        ("a,b\n\"1,5\",2\n", "decimal=,", "[[1.5, 2.0]]"),
        ("a,b\n1,234\n", "decimal=.", "[[1.0, 234.0]]"),
        ("x\n1,5\n2,75\n", "decimal=,", "[[1.5], [2.75]]"),
        ("x\n999\n1,250\n", "decimal=.", "[[999.0], [1250.0]]"),
    ]);
}

#[test]
fn only_names_need_the_encoding() {
    let latin = b"Gr\xf6\xdfe,note\n1.5,\xff\0\x81\n";
    assert_reads("a.csv", latin, &options("columns=0"), "[[1.5]]");
    assert_reads("a.csv", latin, &options("columns=größe"), "`encoding=\"windows-1252\"`");
    assert_reads("a.csv", latin, &options("columns=größe encoding=latin-1"), "[[1.5]]");
    assert_reads("a.csv", b"\xf6,x\n\xe9,2\n", &options("columns=x"), "[[2.0]]");
    assert_reads("a.csv", "\u{feff}größe\n1\n", &options("columns=größe encoding=cp1252"), "[[1.0]]");
    assert_reads("a.csv", "1\0,\x005\0", &options("encoding=utf-16-le"), "[[1.0, 5.0]]");
}

#[test]
fn columns_are_picked_from_among_text() {
    let text = "note,x,y,Y\n\"a, \"\"b\"\"\nc\",1,2,3\n5\" nail;,4,5,6\n";
    assert_tables(&[
        (text, "columns=X", "[[1.0], [4.0]]"),
        (text, "columns=-1,x,2", "[[3.0, 1.0, 2.0], [6.0, 4.0, 5.0]]"),
        (text, "columns=Y,y", "[[3.0, 2.0], [6.0, 5.0]]"),
        ("x,y,y\n1,2,3\n", "columns=y", "columns 2 and 3 are both named `y`"),
        (text, "columns=z", "no column is named `z`"),
        (text, "columns=4", "it has no column at position 4"),
        (text, "columns=-5", "it has no column at position -5"),
        ("1,2\n", "columns=z", "it has no header"),
        ("5.5,3.5,setosa\n6.5,?,virginica\n", "columns=0,1 missing=nan", "[[5.5, 3.5], [6.5, nan]]"),
        ("k, \"a, b\", x\n1, \"c, d\", 2\n", "columns=x", "[[2.0]]"),
    ]);
}

#[test]
fn a_row_of_totals_is_not_taken_for_data() {
    assert_tables(&[
        ("k,x\na,1\nb,2\nTotal,3\n", "columns=x", "row 4, column 1: `Total` adds up"),
        ("k,x\na,1\nb,2\ntotal,2\n", "columns=x", "[[1.0], [2.0], [2.0]]"),
    ]);
}

#[test]
fn missing_values_are_filled() {
    assert_tables(&[
        (",1,\nNA,2,\n", "missing=nan", "[[nan, 1.0, nan], [nan, 2.0, nan]]"),
        ("a,b,c,d\nNaN,<NA>,?,nan\n", "missing=-1 dtype=i8", "[[-1, -1, -1, -1]]"),
        ("a,b\n1,2\n,\n\n3,4\n,\n", "missing=0", "[[1.0, 2.0], [0.0, 0.0], [3.0, 4.0]]"),
        ("a,b\n,\n3,4\n", "missing=0", "[[0.0, 0.0], [3.0, 4.0]]"),
        ("a\n1\n\"\"\n3\n\"\"\n", "missing=0", "[[1.0], [0.0], [3.0], [0.0]]"),
        ("a\r\n1\r\n\r\n3\r\n\r\n", "missing=0", "[[1.0], [0.0], [3.0]]"),
        ("a\r\r\n1\r\r\n3\r\r\n", "missing=0", "[[1.0], [3.0]]"),
        ("1,\n", "missing=nan dtype=i64", "i64 cannot hold nan"),
        ("1,?\n", "", "`missing=nan`"),
    ]);
}

#[test]
fn a_number_that_the_dtype_would_change_is_refused() {
    assert_tables(&[
        ("9007199254740993,2.0,9007199254740993.0\n", "dtype=i64", "[[9007199254740993, 2, 9007199254740993]]"),
        ("1,2.5\n", "dtype=i64", "row 1, column 2: i64 cannot hold 2.5"),
        ("-9223372036854775809\n", "dtype=i64", "i64 cannot hold"),
        ("256\n", "dtype=u8", "u8 cannot hold 256"),
        ("70000.0\n", "dtype=f16", "f16 cannot hold 70000.0"),
        ("1e300\n", "", "f32 cannot hold 1e300"),
        ("1e999\n", "dtype=f64", "f64 cannot hold 1e999"),
        ("day\n20240131\n", "", "f32 cannot hold 20240131; say `dtype=i64`"),
        ("9223372036854775807\n", "", "f32 cannot hold"),
        ("18446744073709551617\n", "", "f32 cannot hold"),
        ("a,b\nTrue,FALSE\n", "", "[[1.0, 0.0]]"),
    ]);
    for (text, arguments, expected) in [
        ("16777218", "", 16777218.0),
        ("18446744073709551616", "", 2f32.powi(64)),
        ("16777217.0", "", 16777216.0),
        ("16777217", "dtype=f32", 16777216.0),
    ] {
        let table = load_all(&write(&TempDir::new().unwrap(), "a.csv", text), &options(arguments)).unwrap();
        assert_eq!(table[0].bytes[..], expected.to_le_bytes(), "{text}");
    }
}

#[test]
fn a_saved_table_loads_with_no_question() {
    let folder = TempDir::new().unwrap();
    let floats = [
        [0.0, 1.0, 2.0, 0.5, 1.5, 2.5],
        [2019.0, 2020.0, 2021.0, 1.234, 12.125, -999.999],
        [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 20240132.0, 1e16, 3e38],
        [f64::INFINITY, f64::NAN, f64::NAN, f64::NAN, f64::NAN, f64::NAN],
    ];
    for (name, shape) in ["a.csv", "a.tsv"].into_iter().flat_map(|name| [(name, [2, 3]), (name, [6, 1])]) {
        let path = write(&folder, name, "");
        let pack =
            |dtype, elements: &[HostValue]| evaluate(&HostOp::Pack { dtype, shape: shape.into() }, elements).unwrap();
        let tables = floats.iter().map(|elements| elements.map(HostValue::Float));
        for (dtype, elements) in
            tables.flat_map(|elements| [DType::F32, DType::F64].map(|dtype| (dtype, elements.clone())))
        {
            save(&mut host(), &path, &pack(dtype, &elements)).unwrap();
            assert_eq!(outcome(&path, &options("")), pack(DType::F32, &elements).to_string());
        }
        save(&mut host(), &path, &tensor(DType::I64, &shape, 0..6)).unwrap();
        assert_eq!(outcome(&path, &options("")), tensor(DType::F32, &shape, 0..6).to_string());
    }
}

//! Whether two runs printed the same. Each line starts with its own tolerance:
//! - `bits`: the text is the same, so floats have the same bits, but for those of a NaN;
//! - `0`: every number is equal;
//! - another number: floats differ by no more than that, and by what printing 6 digits loses;
//! - `roughly`, for gradients, whose error the generator does not bound: by a thousandth of the line's largest float.

const PRINTING: f64 = 1.1e-5;
const ROUGHLY: f64 = 1e-3;

/// The error says where they first differ.
pub fn compare(expected: &str, found: &str) -> Result<(), String> {
    for (number, (expected, found)) in expected.lines().zip(found.lines()).enumerate() {
        compare_line(expected, found)
            .map_err(|difference| format!("line {} of the output: {difference}", number + 1))?;
    }
    match [expected, found].map(|text| text.lines().count()) {
        [expected, found] if expected == found => Ok(()),
        [expected, found] => Err(format!("expected {expected} lines of output, but found {found}")),
    }
}

fn compare_line(expected: &str, found: &str) -> Result<(), String> {
    let [ours, theirs] = [expected, found].map(|line| line.split(['[', ']', ',', ' ']).collect::<Vec<_>>());
    let (absolute, relative) = match ours[0] {
        "bits" | "0" => (0.0, 0.0),
        "roughly" => (ROUGHLY * ours.iter().filter_map(|word| float(word)).map(f64::abs).fold(1.0, f64::max), 0.0),
        tolerance => (tolerance.parse().map_err(|_| format!("`{tolerance}` is not a tolerance"))?, PRINTING),
    };
    let is_close = |(a, b): (f64, f64)| (a - b).abs() <= absolute + relative * a.abs();
    let is_same = |a: &str, b: &str| a == b || (ours[0] != "bits" && float(a).zip(float(b)).is_some_and(is_close));
    let difference = match ours.iter().zip(&theirs).find(|(a, b)| !is_same(a, b)) {
        Some((a, b)) => format!("`{b}` should be `{a}`"),
        None if ours.len() != theirs.len() => "the lengths differ".to_owned(),
        None => return Ok(()),
    };
    Err(format!("{difference}\nexpected {expected:.300}\n   found {found:.300}"))
}

/// Ints are not floats, since an f64 would not tell large ones apart.
fn float(word: &str) -> Option<f64> {
    word.parse().ok().filter(|value: &f64| value.is_finite() && word.parse::<i64>().is_err())
}

#[test]
fn each_line_is_held_to_its_own_tolerance() {
    let cases = [
        ("0 [0.0, 3.0]", "0 [-0.0, 3.0]", true),
        ("bits 0.0", "bits -0.0", false),
        ("bits 0.1", "bits 0.10000000000000002", false),
        ("bits inf nan", "bits inf nan", true),
        ("0 [300000.0]", "0 [300001.0]", false),
        ("0 9007199254740993", "0 9007199254740992", false),
        ("0 [[1], [2]]", "0 [[1, 2]]", false),
        ("0.01 [1.0]", "0.01 [1.005]", true),
        ("0.01 [1.0]", "0.01 [1.02]", false),
        ("0.01 [1.0]", "0.01 [nan]", false),
        ("roughly [100.0, 0.0]", "roughly [100.0, 0.05]", true),
        ("roughly [10.0, 0.0]", "roughly [10.0, 0.05]", false),
        ("0 1\n0 2", "0 1", false),
    ];
    for (expected, found, agrees) in cases {
        assert_eq!(compare(expected, found).is_ok(), agrees, "{expected} and {found}");
    }
}

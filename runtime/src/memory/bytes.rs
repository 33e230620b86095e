//! Amounts of memory, as messages write them.

pub fn readable_bytes(bytes: usize) -> String {
    const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.checked_ilog(1024).unwrap_or(0) {
        0 if bytes == 1 => "1 byte".to_owned(),
        0 => format!("{bytes} bytes"),
        power => format!("{:.1} {}", bytes as f64 / 1024_f64.powf(power.into()), UNITS[power as usize - 1]),
    }
}

//! What the operating system tells of the machine. Only Linux has these files, and nothing depends on them.

use std::fs;
use std::path::Path;

/// A field is empty where its value is not known.
#[derive(Default)]
pub struct System {
    pub name: String,
    /// The distribution, and those that it is derived from.
    family: String,
    pub kernel: String,
    pub processor: String,
    pub memory_bytes: Option<usize>,
    /// The version of NVIDIA's kernel module.
    pub module_version: String,
    pub has_nvidia_card: bool,
    is_container: bool,
}

impl System {
    pub fn read() -> Self {
        let kibibytes = field("/proc/meminfo", "MemTotal", ':').trim_end_matches(" kB").parse::<usize>();
        let mut devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten();
        Self {
            name: field("/etc/os-release", "PRETTY_NAME", '='),
            family: ["ID", "ID_LIKE"].map(|key| field("/etc/os-release", key, '=')).join(" "),
            kernel: text("/proc/sys/kernel/osrelease"),
            processor: field("/proc/cpuinfo", "model name", ':'),
            memory_bytes: kibibytes.ok().map(|count| count << 10),
            module_version: text("/sys/module/nvidia/version"),
            has_nvidia_card: devices.any(|device| is_nvidia_card(&device.path())),
            is_container: ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists()),
        }
    }

    /// How to get a driver for CUDA 12 or later here.
    pub fn driver_advice(&self) -> &'static str {
        const COMMANDS: [(&str, &str); 4] = [
            ("ubuntu", "run `sudo ubuntu-drivers install`, and restart"),
            (
                "debian",
                "enable non-free, run `sudo apt install linux-headers-generic nvidia-driver libcuda1`, and restart",
            ),
            ("fedora", "enable RPM Fusion, run `sudo dnf install akmod-nvidia xorg-x11-drv-nvidia-cuda`, and restart"),
            ("arch", "run `sudo pacman -S nvidia-open`, and restart"),
        ];
        if self.is_container {
            return "install it on the host, and start this container with `docker run --gpus all`";
        }
        if self.kernel.to_lowercase().contains("microsoft") {
            return "install it in Windows, from https://www.nvidia.com/drivers, and not inside WSL";
        }
        let known = COMMANDS.iter().find(|(name, _)| self.family.split(' ').any(|member| member == *name));
        known.map_or("install it from https://www.nvidia.com/drivers", |(_, command)| command)
    }
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

/// The first value of `key` in a file of keys and values.
fn field(path: &str, key: &str, separator: char) -> String {
    let text = text(path);
    let found = text.lines().filter_map(|line| line.split_once(separator)).find(|(name, _)| name.trim() == key);
    found.map_or("", |(_, value)| value.trim().trim_matches('"')).to_owned()
}

/// PCI's numbers for NVIDIA, and for the class of display controllers.
fn is_nvidia_card(device: &Path) -> bool {
    text(device.join("vendor")) == "0x10de" && text(device.join("class")).starts_with("0x03")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_suits_the_system() {
        let of = |family: &str| System { family: family.into(), ..System::default() };
        assert!(of("linuxmint ubuntu debian").driver_advice().contains("ubuntu-drivers"));
        assert!(of("debian ").driver_advice().contains("apt install"));
        assert!(of("nixos ").driver_advice().contains("nvidia.com"));
        assert!(System { is_container: true, ..of("ubuntu") }.driver_advice().contains("--gpus all"));
        assert!(
            System { kernel: "6.6.87-microsoft-standard-WSL2".into(), ..of("ubuntu") }.driver_advice().contains("WSL")
        );
    }

    #[test]
    fn only_nvidia_s_display_controllers_are_cards() {
        let device = tempfile::tempdir().unwrap();
        for (vendor, class, expected) in
            [("0x10de", "0x030200", true), ("0x10de", "0x040300", false), ("0x1002", "0x030000", false)]
        {
            fs::write(device.path().join("vendor"), format!("{vendor}\n")).unwrap();
            fs::write(device.path().join("class"), format!("{class}\n")).unwrap();
            assert_eq!(is_nvidia_card(device.path()), expected);
        }
    }
}

//! `save`, and what becomes of saved files that are damaged.

use super::*;

fn path_in(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).to_str().unwrap().to_owned()
}

#[test]
fn every_dtype_comes_back() {
    let folder = TempDir::new().unwrap();
    for (dtype, name) in DType::ALL
        .iter()
        .flat_map(|dtype| ["a.safetensors", "a.npz", "a.npy", "a.csv", "a.tsv"].map(|name| (*dtype, name)))
    {
        let (path, value) = (path_in(&folder, name), tensor(dtype, &[3, 2], 0..6));
        match save(&mut host(), &path, &value) {
            Ok(()) => {
                let options = TableOptions { dtype: name.ends_with("sv").then_some(dtype), ..TableOptions::default() };
                assert_eq!(HostValue::Tensor(load_all(&path, &options).unwrap().remove(0)), value, "{dtype} {name}");
            }
            Err(error) => assert!(dtype == DType::BF16 && error.message.ends_with("NumPy has no bf16"), "{error}"),
        }
    }
}

#[test]
fn saving_over_a_loaded_file_leaves_its_tensors_as_they_were() {
    for name in ["a.safetensors", "a.npz", "a.npy"] {
        let (folder, mut host) = (TempDir::new().unwrap(), host());
        let path = path_in(&folder, name);
        save(&mut host, &path, &tensor(DType::I8, &[2], [1, 2])).unwrap();
        let load = loads(&path, &TableOptions::default()).unwrap().remove(0);
        let old = run_load(&mut host, &load, &path).unwrap();
        save(&mut host, &path, &tensor(DType::I8, &[2], [3, 4])).unwrap();
        assert_eq!(shown([old, run_load(&mut host, &load, &path).unwrap()]), "[1, 2] [3, 4]");
    }
}

#[test]
fn what_a_format_cannot_hold_is_refused() {
    let folder = TempDir::new().unwrap();
    for (name, value, expected) in [
        ("a.csv", tensor(DType::F32, &[], [1]), "a table is a 1-d or 2-d tensor, not f32[]"),
        ("a.png", tensor(DType::F32, &[1, 1], [1]), "an image is u8[h, w] or u8[h, w, 3], not f32[1, 1]"),
        ("a.png", tensor(DType::U8, &[0, 1], []), "an image's sides are from 1"),
        ("a.jpg", tensor(DType::U8, &[1, 1 << 16], vec![0; 1 << 16]), "from 1 to 65535"),
        ("a.mp3", HostValue::Int(1), "a format that tl writes"),
        ("absent/a.npy", HostValue::Int(1), "its folder does not exist"),
    ] {
        let message = save(&mut host(), &path_in(&folder, name), &value).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_that_is_cut_short_is_refused_and_a_changed_byte_is_survived() {
    let (folder, options) = (TempDir::new().unwrap(), TableOptions::default());
    for name in ["a.safetensors", "a.npz", "a.npy", "a.png", "a.jpg"] {
        let path = path_in(&folder, name);
        save(&mut host(), &path, &tensor(DType::U8, &[4, 5, 3], 0..60)).unwrap();
        let whole = fs::read(&path).unwrap();
        assert_eq!(load_all(&path, &options).unwrap()[0].shape, [4, 5, 3]);
        for position in 0..whole.len() {
            assert!(load_all(&write(&folder, name, &whole[..position]), &options).is_err(), "{name} {position}");
            let mut changed = whole.clone();
            changed[position] ^= 0x55;
            if let Err(error) = load_all(&write(&folder, name, changed), &options) {
                assert!(error.message.contains(name), "{error}");
            }
        }
    }
}

//! The dtypes that `like=` accepts.

use super::*;

#[test]
fn like_widens_floats_exactly_and_never_narrows() {
    use DType::{BF16, F16, F32, F64, I32, I64};
    // Every float holds these. The last is a subnormal of f16.
    let elements = [1.0078125, -0.0, f64::INFINITY, 2f64.powi(-24)].map(HostValue::Float);
    let floats = |dtype| evaluate(&HostOp::Pack { dtype, shape: vec![4] }, &elements).unwrap();
    let (folder, mut host) = (TempDir::new().unwrap(), host());
    let path = write(&folder, "a.safetensors", "");
    let dtypes = [F16, BF16, F32, F64, I32, I64];
    for (stored, wanted) in dtypes.into_iter().flat_map(|stored| dtypes.map(|wanted| (stored, wanted))) {
        let value = if stored.is_float() { floats(stored) } else { tensor(stored, &[4], 0..4) };
        save(&mut host, &path, &value).unwrap();
        let mut load = |like| {
            let expected = Expected::Tensor(wanted, vec![Extent::Fixed(4)]);
            let load =
                Load { name: Some("w".into()), expected, options: TableOptions::default(), like, fields: [].into() };
            run_load(&mut host, &HostOp::Load(Arc::new(load)), &path).map(HostValue::Tensor)
        };
        assert_eq!(load(None).is_ok(), stored == wanted);
        match (stored, wanted, load(Some(Vec::new()))) {
            (F16 | BF16, F32 | F64, loaded) | (F32, F64, loaded) => assert_eq!(loaded, Ok(floats(wanted))),
            (.., loaded) if stored == wanted => assert_eq!(loaded, Ok(value)),
            (.., loaded) => assert!(loaded.unwrap_err().message.contains("does not match `like`")),
        }
    }
}

# f32's results are f64's, rounded, however well or badly the matrix is conditioned.
import linalg

let noise = (arange(2400.0) ** 1.5).sin().reshape(120, 20)
for a in [noise, noise.T, noise * 0.7 ** arange(20.0), noise * 0.3 ** arange(20.0), noise[:, arange(20) % 7]] {
    let u, s, vh = linalg.svd(a, full_matrices=false)
    assert_close(s, linalg.svdvals(a.double()).float(), rtol=1e-6, atol=1e-12)
    assert_close(linalg.svdvals(a), s, rtol=1e-6, atol=1e-12)
    assert_close(u * s @ vh, a, atol=1e-5)
    assert_close([u.T @ u, vh @ vh.T], [eye(20), eye(20)], atol=1e-5)
}
print("equal")

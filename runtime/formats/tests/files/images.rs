//! PNG and JPEG images.

use png::{BitDepth, ColorType, Encoder, Info};

use super::*;

fn png(size: [u32; 2], color: ColorType, depth: BitDepth, samples: &[u8], orientation: u8) -> Vec<u8> {
    let (mut bytes, mut info) = (Vec::new(), Info::with_size(size[0], size[1]));
    (info.color_type, info.bit_depth) = (color, depth);
    info.palette = (color == ColorType::Indexed).then(|| vec![9, 9, 9, 1, 2, 3].into());
    let exif = [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[orientation], &[0; 7]].concat();
    info.exif_metadata = Some(exif.into());
    Encoder::with_info(&mut bytes, info).unwrap().write_header().unwrap().write_image_data(samples).unwrap();
    bytes
}

#[test]
fn every_kind_of_pixel_becomes_three_bytes() {
    for (color, depth, samples, expected) in [
        (ColorType::Grayscale, BitDepth::One, &[0x80][..], "[[[255, 255, 255]]]"),
        (ColorType::GrayscaleAlpha, BitDepth::Eight, &[7, 0], "[[[7, 7, 7]]]"),
        (ColorType::Indexed, BitDepth::Four, &[0x10], "[[[1, 2, 3]]]"),
        (ColorType::Rgba, BitDepth::Eight, &[1, 2, 3, 4], "[[[1, 2, 3]]]"),
        (ColorType::Rgb, BitDepth::Sixteen, &[1, 9, 2, 9, 3, 9], "[[[1, 2, 3]]]"),
    ] {
        assert_reads("misnamed.jpg", png([1, 1], color, depth, samples, 1), &TableOptions::default(), expected);
    }
}

#[test]
fn an_image_is_turned_upright() {
    let upright = ["123456", "321654", "654321", "456123", "142536", "415263", "635241", "362514"];
    for (orientation, expected) in (1..).zip(upright) {
        let (folder, bytes) =
            (TempDir::new().unwrap(), png([3, 2], ColorType::Grayscale, BitDepth::Eight, b"123456", orientation));
        let image = load_all(&write(&folder, "a.png", bytes), &TableOptions::default()).unwrap().remove(0);
        assert_eq!(image.shape, if orientation < 5 { [2, 3, 3] } else { [3, 2, 3] });
        assert_eq!(image.bytes.iter().step_by(3).map(|&byte| char::from(byte)).collect::<String>(), expected);
    }
}

#[test]
fn a_jpeg_may_have_stray_bytes_between_its_headers() {
    let mut bytes = Vec::new();
    jpeg_encoder::Encoder::new(&mut bytes, 100).encode(&[200], 1, 1, jpeg_encoder::ColorType::Luma).unwrap();
    let tables = bytes.windows(2).position(|marker| marker == [0xff, 0xdb]).unwrap();
    bytes.splice(tables..tables, [0; 5]);
    assert_reads("a.jpg", bytes, &TableOptions::default(), "[[[200, 200, 200]]]");
}

#[test]
fn a_header_cannot_claim_gigabytes() {
    let mut bytes = Vec::new();
    Encoder::new(&mut bytes, 100_000, 100_000).write_header().unwrap();
    assert_reads("a.png", bytes, &TableOptions::default(), "it claims 100000 by 100000 pixels");
}

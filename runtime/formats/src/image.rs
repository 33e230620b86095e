//! PNG and JPEG images, as upright rows of red, green and blue bytes. Alpha is dropped, and 16 bits keep their top 8.

use std::error::Error;
use std::io::{self, Cursor, Write};

use exif::{In, Tag};
use tl_kernels::DType;
use tl_runtime::files::{MAX_JPEG_SIDE, MAX_PIXELS, StoredType};
use tl_runtime::value::{HostError, HostTensor};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Item, Source};

const JPEG_QUALITY: u8 = 95;
/// Neither format compresses this well. Without the limit, a damaged header could make the decoder allocate gigabytes.
const MAX_PIXELS_PER_BYTE: usize = 1 << 14;

struct Image {
    height: usize,
    width: usize,
    /// Grey or red, green and blue, with or without alpha.
    channels: usize,
    samples: Vec<u8>,
    exif: Option<Vec<u8>>,
}

/// The file's first bytes choose the decoder, since images often have the wrong extension.
pub(super) fn read(source: &Source) -> Result<Item, HostError> {
    let image = match &source.map()?[..] {
        bytes @ [0x89, b'P', b'N', b'G', ..] => decode_png(bytes),
        bytes @ [0xff, 0xd8, ..] => decode_jpeg(bytes),
        _ => return Err(source.error("it is neither a PNG nor a JPEG image").with_help("convert it to one of them")),
    };
    let image = image.map_err(|error| {
        source.damaged(&format!("it is cut short or damaged: {}", error.to_string().trim().trim_matches('"')))
    })?;
    let (shape, pixels) = image.upright();
    Ok(Item::ready(StoredType { dtype: DType::U8, shape }, pixels.into()))
}

fn check_size(width: usize, height: usize, bytes: &[u8]) -> Result<(), String> {
    let reason = match width.saturating_mul(height) {
        pixels if pixels > MAX_PIXELS => format!("and tl reads at most {MAX_PIXELS}"),
        pixels if pixels / MAX_PIXELS_PER_BYTE > bytes.len() => format!("in {} bytes", bytes.len()),
        _ => return Ok(()),
    };
    Err(format!("it claims {width} by {height} pixels, {reason}"))
}

fn decode_png(bytes: &[u8]) -> Result<Image, Box<dyn Error>> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let header = decoder.read_header_info()?;
    check_size(header.width as usize, header.height as usize, bytes)?;
    let mut reader = decoder.read_info()?;
    let mut samples = vec![0; reader.output_buffer_size().ok_or("it is too large")?];
    let frame = reader.next_frame(&mut samples)?;
    // The orientation may come after the pixels.
    reader.finish()?;
    let exif = reader.info().exif_metadata.as_deref().map(<[u8]>::to_vec);
    let (height, width) = (frame.height as usize, frame.width as usize);
    Ok(Image { height, width, channels: frame.color_type.samples(), samples, exif })
}

fn decode_jpeg(bytes: &[u8]) -> Result<Image, Box<dyn Error>> {
    let options = DecoderOptions::default().set_strict_mode(false).jpeg_set_out_colorspace(ColorSpace::RGB);
    let options = options.set_max_width(MAX_JPEG_SIDE).set_max_height(MAX_JPEG_SIDE);
    let mut decoder = JpegDecoder::new_with_options(Cursor::new(bytes), options);
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().ok_or("it has no size")?;
    check_size(width, height, bytes)?;
    // Stray bytes between the headers do no harm, but from here on a lenient decoder would paint what is missing grey.
    decoder.set_options(options.set_strict_mode(true));
    let samples = decoder.decode()?;
    let channels = samples.len().checked_div(width * height).filter(|count| *count > 0).ok_or("it has no pixels")?;
    Ok(Image { height, width, channels, samples, exif: decoder.exif().cloned() })
}

impl Image {
    fn orientation(&self) -> Option<u32> {
        let exif = exif::Reader::new().continue_on_error(true).read_raw(self.exif.clone()?);
        let exif = exif.or_else(|error| error.distill_partial_result(|_| ())).ok()?;
        exif.get_field(Tag::Orientation, In::PRIMARY)?.value.get_uint(0)
    }

    /// The shape and elements of the tensor, with the EXIF orientation applied.
    fn upright(&self) -> (Vec<usize>, Vec<u8>) {
        let orientation = self.orientation().unwrap_or(1);
        let is_transposed = matches!(orientation, 5..=8);
        let (is_mirrored, is_upside_down) =
            (matches!(orientation, 2 | 3 | 7 | 8), matches!(orientation, 3 | 4 | 6 | 7));
        let (height, width) = if is_transposed { (self.width, self.height) } else { (self.height, self.width) };
        let mut pixels = Vec::with_capacity(height * width * 3);
        for row in 0..height {
            for column in 0..width {
                let (y, x) = if is_transposed { (column, row) } else { (row, column) };
                let y = if is_upside_down { self.height - 1 - y } else { y };
                let x = if is_mirrored { self.width - 1 - x } else { x };
                let pixel = &self.samples[(y * self.width + x) * self.channels..];
                pixels.extend(if self.channels < 3 { [pixel[0]; 3] } else { [pixel[0], pixel[1], pixel[2]] });
            }
        }
        (vec![height, width, 3], pixels)
    }
}

pub(super) fn write_png(output: &mut impl Write, image: &HostTensor) -> io::Result<()> {
    let mut encoder = png::Encoder::new(output, image.shape[1] as u32, image.shape[0] as u32);
    encoder.set_color(if image.shape.len() == 2 { png::ColorType::Grayscale } else { png::ColorType::Rgb });
    let mut writer = encoder.write_header()?;
    writer.write_image_data(image.data())?;
    Ok(writer.finish()?)
}

pub(super) fn write_jpeg(output: &mut impl Write, image: &HostTensor) -> io::Result<()> {
    let color = if image.shape.len() == 2 { jpeg_encoder::ColorType::Luma } else { jpeg_encoder::ColorType::Rgb };
    let encoder = jpeg_encoder::Encoder::new(output, JPEG_QUALITY);
    encoder.encode(image.data(), image.shape[1] as u16, image.shape[0] as u16, color).map_err(io::Error::other)
}

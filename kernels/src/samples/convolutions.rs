//! Samples of a [`crate::Form::Contraction`] with the windows of images, as `conv2d` makes them.

use super::Sample;
use super::products::contraction;
use crate::BinaryOp::Add;
use crate::DType::{self, F32};

#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    pub dtype: DType,
    pub groups: i64,
    pub images: i64,
    /// `channels` and `filters` count those of one group.
    pub channels: i64,
    pub filters: i64,
    /// The height and width of the result.
    pub size: [i64; 2],
    pub window: i64,
    pub stride: i64,
    /// Whether the channels of a pixel lie together.
    pub channels_last: bool,
}

impl Convolution {
    /// Two images, and 3 by 3 windows.
    pub fn new(channels: i64, filters: i64, size: [i64; 2]) -> Self {
        Self { dtype: F32, groups: 1, images: 2, channels, filters, size, window: 3, stride: 1, channels_last: false }
    }

    /// The inputs are the weights, the images and a bias.
    pub fn sample(self) -> Sample {
        let Self { dtype, groups, images, channels, filters, size: [height, width], window, stride, .. } = self;
        let [rows, columns] = self.size.map(|outputs| (outputs - 1) * stride + window);
        let (depth, area) = (channels * window * window, height * width);
        let [channel, column] = if self.channels_last { [1, groups * channels] } else { [rows * columns, 1] };
        let (image, row) = (groups * channels * rows * columns, columns * column);
        let of_weights = [filters * depth, depth, 0, 0, 0, window * window, window, 1];
        let of_images = [channels * channel, 0, image, stride * row, stride * column, channel, row, column];
        let axes = [&[groups][..], &[filters], &[images, height, width], &[channels, window, window]];
        let (mut b, product) = contraction("convolution", axes, [(dtype, &of_weights), (dtype, &of_images)]);
        let bias = b.load(dtype, &[filters, 1, 0, 0, 0]);
        let y = b.binary(Add, product, bias);
        b.store(dtype, &[filters * area, area, groups * filters * area, width, 1], y);
        b.finish(depth as f64 / 3.0)
    }
}

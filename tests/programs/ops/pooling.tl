fn wave(shape) => sin(arange(numel(zeros(shape))) * 0.7).reshape(shape)
let image = wave([1, 2, 5, 6])
# The last window of each row would start in the padding, and is dropped.
print(max_pool2d(image, 2, [2, 7], 1, ceil_mode=true)[0, 0], max_pool2d(image[0], [2, 3], 1, dilation=2)[1])
print(max_pool2d(tensor([[[1.0, nan, -inf, -inf]]]), [1, 2]))
print(avg_pool2d(image, 3, 2, 1, ceil_mode=true)[0, 1], avg_pool2d(image, 3, 2, 1, true, false)[0, 1])
print(avg_pool2d(image, [5, 2], divisor_override=-2), adaptive_avg_pool2d(image, 1), adaptive_avg_pool2d(image[0], [none, 7])[1, 4])
print(interpolate(image[0], scale_factor=1.7)[1, 4], interpolate(image[0], scale_factor=1.7, recompute_scale_factor=true)[1, 4])
print(interpolate(image, [1, 4], mode="bilinear", align_corners=true), interpolate(image, scale_factor=[0.5, 1.3], mode="bilinear")[0, 1])
print(interpolate(image, [2, 3], mode="bilinear", antialias=true), interpolate((image * 127 + 128).to(u8), [3, 7], mode="bilinear")[0, 0])
for n in range(3, 5) {
    let part = image[:, :1, :n, :n + 1]
    print(max_pool2d(part, 2, ceil_mode=true), adaptive_avg_pool2d(part, 2), interpolate(part, 2, mode="bilinear"))
}

fn wave(shape) => sin(arange(numel(zeros(shape))) * 0.7).reshape(shape)
let image, bias = wave([2, 4, 5, 6]), wave([6])
# An even kernel makes "same" padding lopsided.
print(conv2d(image[0], wave([6, 2, 2, 4]), bias, padding="same", dilation=[3, 1], groups=2)[[0, 5], 0])
print(conv2d(image, wave([4, 1, 3, 3]), stride=[2, 3], padding=[0, 2], groups=4)[1, 3])
print(conv1d(image[0].half(), wave([2, 5, 3]).half(), stride=2, padding="valid").dtype, conv2d(image[:0], wave([1, 4, 1, 1])).shape)
print(conv_transpose2d(image, wave([4, 6, 2, 2]), bias, stride=2)[1, 5, -2:])
print(conv_transpose2d(image[0], wave([4, 3, 3, 2]), bias, [2, 3], [1, 2], [1, 3], 2, [1, 4])[4, [0, -1]])
for n in range(1, 3) {
    let part = image[:n, :, :n + 2, n:]
    let features = conv2d(part, wave([4, 4, 3, 3]), padding=1) + part
    print(conv2d(features, wave([1, 4, 2, 2]), stride=2).flatten(1), conv_transpose2d(part, wave([4, 1, 3, 3]), none, 2, 1)[-1, 0, -1])
}

# Classifies every picture below a folder with ResNet-18, into a table of its likeliest ImageNet class.
#
#     tl run examples/photos.tl folder=holiday out=classes.csv
import "resnet18.tl" as model

let folder, out = arg("folder", "."), arg("out", "photos.csv")
let recipe = load(f"{model.repo}/config.json").pretrained_cfg

# As in the model's evaluation: scale the shorter side, cut out the middle, and normalize.
@cpu fn prepare(image: u8[h, w, 3]) {
    let side = recipe.input_size[-1]
    let short = floor(side / recipe.crop_pct)
    let height, width = h * short // min(h, w), w * short // min(h, w)
    let scaled =
        interpolate(image.permute(2, 0, 1)[none], [height, width], mode=recipe.interpolation, antialias=true)[0]
    let middle = scaled.narrow(1, round((height - side) / 2), side).narrow(2, round((width - side) / 2), side)
    (middle / 255 - tensor(recipe.mean)[:, none, none]) / tensor(recipe.std)[:, none, none]
}

let paths = [path for path in glob(f"{folder}/**") if path.lower().endswith([".jpg", ".jpeg", ".png"])]
if len(paths) == 0 {
    print(f"there are no JPEG or PNG files in {folder}", file=stderr)
    exit(1)
}

save(out, {path: [], class: [], probability: []})
for batch in progress(batches(paths, 16)) {
    let images = stack([prepare(load(path, like=u8[_, _, 3])) for path in batch])
    let best = softmax(model.classify(images), 1).max(1)
    save(out, {path: batch, class: best.indices, probability: best.values}, append=true)
}
print(f"{out} has the classes of {len(paths)} pictures")

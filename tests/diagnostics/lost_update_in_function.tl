fn reset(cache) { cache.keys[0] = 0 }
reset({keys: ones(2)})

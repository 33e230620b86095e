# flags: --device cpu
# schedules: 2
# report: syncs == 1 and down_count == 3
@cuda(0) let a = arange(3.0)
@cuda(1) let b = arange(2)
print(a[none].T, f"{a.sum().item() * 2:.1f}", b.flip(0))

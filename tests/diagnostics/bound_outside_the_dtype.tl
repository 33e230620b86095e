print(clamp(zeros(2, dtype=u8), min=300))

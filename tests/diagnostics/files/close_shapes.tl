assert_close({w: [ones(2, 3)]}, {w: [ones(3, 2)]})

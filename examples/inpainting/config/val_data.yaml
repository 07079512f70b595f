data_root: holdout
mask_root: holdout/masks

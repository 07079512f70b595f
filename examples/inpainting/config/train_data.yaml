max_speed: 2 # pixels a frame
hole: 0.25 # of a frame's height and width

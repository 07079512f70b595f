max_speed: 2
hole: 0.2

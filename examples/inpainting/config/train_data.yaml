frame_path: clips/frames
flow_path: clips/flows
flow:
  flow_height: 48
  flow_width: 80

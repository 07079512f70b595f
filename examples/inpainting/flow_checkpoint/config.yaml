channels: 8

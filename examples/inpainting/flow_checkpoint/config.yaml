model: flow_net
channels: 16

network: line

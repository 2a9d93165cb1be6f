"""FedAvg on ImageNet ResNet-18, laid out as in Flower's PyTorch quickstart."""

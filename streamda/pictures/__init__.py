"""The front door for pictures and video: backbones, decoding, and watching cameras."""

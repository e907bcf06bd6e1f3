"""The multi-object tracker: messages in, frames and events out."""

"""Models for one's own footage: fitting, tuning, predicting and storing them. See docs/videos.md."""

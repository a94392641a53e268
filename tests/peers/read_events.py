"""Reads the run of tests/callbacks/tensorboard_test.cpp with TensorBoard."""

import io
import sys

from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

events = EventAccumulator(sys.argv[1], size_guidance={"histograms": 0, "images": 0}).Reload()

assert [(event.step, event.value) for event in events.Scalars("twice")] == [(0, 0), (1, 2), (2, 4)]

picture = Image.open(io.BytesIO(events.Images("picture")[2].encoded_image_string))
assert (picture.size, picture.convert("RGB").getpixel((2, 1))) == ((3, 2), (5, 11, 17))

spread = events.Histograms("spread")[2].histogram_value
assert (spread.min, spread.max, spread.num, spread.sum, sum(spread.bucket)) == (
    0,
    99,
    100,
    4950,
    100,
)

start = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
settings = metadata.parse_session_start_info_plugin_data(start).hparams
assert settings["trainer.log_every_n_steps"].number_value == 1
assert settings["optimizer.name"].string_value == "adam"
print("TensorBoard reads the scalars, the image, the histogram and the hyperparameters")

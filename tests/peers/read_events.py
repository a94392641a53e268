"""Reads the run of tests/callbacks/tensorboard_test.cpp with TensorBoard."""

import io
import sys
from html.parser import HTMLParser

from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata
from tensorboard.plugins.text.text_plugin import text_array_to_html
from tensorboard.util.tensor_util import make_ndarray


class Page(HTMLParser):
    """The elements and the text that a browser finds in some HTML."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, _attributes):
        self.elements.append(tag)

    def handle_data(self, data):
        self.text += data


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

TEXTS = {
    "story/text_summary": "\n# a *b* `c`\n```\n\t<img src=x> &amp; [d](e)\r\n  \n</code></pre>λ",
    "broken\ufffd/text_summary": "a\ufffd(\ufffdb",
}
assert events.PluginTagToContent("text").keys() == TEXTS.keys()
for tag, text in TEXTS.items():
    assert [event.step for event in events.Tensors(tag)] == [0, 1, 2]
    for markdown in (True, False):
        page = Page(text_array_to_html(make_ndarray(events.Tensors(tag)[2].tensor_proto), markdown))
        assert (page.elements, page.text) == (["pre", "code"], text), vars(page)

start = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
settings = metadata.parse_session_start_info_plugin_data(start).hparams
assert settings["trainer.log_every_n_steps"].number_value == 1
assert settings["optimizer.name"].string_value == "adam"
print("TensorBoard reads the scalars, the image, the histogram, the texts and the hyperparameters")

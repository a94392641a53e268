"""torchmetrics' values."""

import torch
from common import write
from torchmetrics import functional

FUNCTIONS = {"f1": "f1_score", "iou": "jaccard_index", "r2": "r2_score"}
CLASS_SCORES = ["precision", "recall", "f1", "iou"]
RANKINGS = ["auroc", "average_precision"]
AVERAGES = ["macro", "weighted", "none", "micro"]
NORMS = ["l1", "l2", "max"]
PROBABILITIES = ["probs", "rounded", "tag_probs"]


def noise(*shape: int) -> torch.Tensor:
    """Few digits keep the file small."""
    return torch.randn(shape).double().round(decimals=3)


def with_holes(labels: torch.Tensor, ignored: int) -> torch.Tensor:
    return labels.masked_fill(torch.rand(labels.shape) < 0.2, ignored)


def make_data() -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    labels, bits = torch.randint(4, (60,)), torch.randint(2, (60,))
    logits = (torch.randn(60, 4) + torch.eye(4)[labels]).double()
    score = (2 * torch.randn(60) + bits).double()
    data = {
        "logits": logits,
        "probs": logits.softmax(1),
        "score": score,
        "rounded": score.sigmoid().round(decimals=1),  # it has ties, and values on bins' edges
        "labels": labels,
        "padded": with_holes(labels, -100),
        "bits": bits,
        "values": torch.randn(60, 4).double(),
    }

    tags = (torch.rand(30, 3) < torch.tensor([0.2, 0.5, 0.7])).long()
    tag_logits = (noise(30, 3) + tags - 0.5).round(decimals=3)
    # With equal sizes, only class_dim can tell where the classes are.
    segments, regions = torch.randint(3, (9, 3, 3)), torch.randint(2, (9, 3, 3, 3))
    return data | {
        "sure": (12 * logits).round(decimals=2),  # a softmax of these often rounds to 1
        "rounded_score": score.round(),
        "few_labels": labels.clamp(max=2),
        "near_logits": (logits + noise(60, 4) * torch.tensor([0.1, 0.5, 1, 3])).round(decimals=3),
        "tags": tags,
        "some_tags": with_holes(tags, -1),
        "rare_tags": tags * torch.tensor([0, 1, 1]),
        "tag_logits": tag_logits,
        "tag_probs": tag_logits.sigmoid().round(decimals=1),
        "pixels": noise(9, 3, 3, 3),
        "segments": segments,
        "some_segments": with_holes(segments, 255),
        "regions": regions,
    }


class Cases:
    def __init__(self) -> None:
        self.data = make_data()
        self.all = []

    def add(self, name: str, output: str, target: str, value: torch.Tensor, **options: object):
        options |= {"target_field": target}
        if output in PROBABILITIES:
            options["input"] = "probs"
        self.all.append({"name": name, "output": output, "options": options, "value": value})

    def classify(self, name: str, output: str, target: str, task: str = "", **options: object):
        """Levin is given a task only if it is named here."""
        scores = self.data[output]
        if task == "binary" or scores.dim() == 1:
            peer = {"task": "binary"}
        elif task == "multilabel":
            peer = {"task": task, "num_labels": scores.size(1)}
        else:
            peer = {"task": "multiclass", "num_classes": scores.size(1)}

        function = getattr(functional, FUNCTIONS.get(name, name))
        value = function(scores, self.data[target], **peer, **options)
        if task:
            options["task"] = task
        if scores.dim() > 2 and task != "binary":
            options["class_dim"] = 1
        self.add(name, output, target, value, **options)

    def regress(self, name: str, output: str, target: str, **options: object):
        function = getattr(functional, FUNCTIONS.get(name, name))
        value = function(self.data[output], self.data[target], **options)
        self.add(name, output, target, value, **options)


def add_multiclass(cases: Cases) -> None:
    for name in CLASS_SCORES + RANKINGS:
        for average in AVERAGES if name in CLASS_SCORES else AVERAGES[:-1]:
            cases.classify(name, "logits", "labels", average=average)
            cases.classify(name, "probs", "padded", average=average, ignore_index=-100)
    for average in AVERAGES:
        cases.classify("iou", "logits", "labels", average=average, ignore_index=0)
    for name in ["iou", "average_precision"]:
        cases.classify(name, "logits", "few_labels", average="macro")
        cases.classify(name, "logits", "few_labels", average="none")
    for normalize in ["none", "true", "pred", "all"]:
        cases.classify("confusion_matrix", "logits", "labels", normalize=normalize)
    for top_k in [1, 2]:
        cases.classify("accuracy", "logits", "labels", top_k=top_k)
        cases.classify("accuracy", "logits", "padded", top_k=top_k, ignore_index=-100)
    for norm in NORMS:
        cases.classify("calibration_error", "logits", "labels", norm=norm)
        cases.classify("calibration_error", "sure", "labels", norm=norm)
        cases.classify("calibration_error", "probs", "padded", norm=norm, ignore_index=-100)

    logits, padded = cases.data["logits"], cases.data["padded"]
    perplexity = functional.text.perplexity(logits[None], padded[None], ignore_index=-100)
    cases.add("perplexity", "logits", "padded", perplexity, ignore_index=-100)
    cases.add("perplexity", "probs", "padded", perplexity, ignore_index=-100)


def add_binary(cases: Cases) -> None:
    for name in [*CLASS_SCORES, *RANKINGS, "accuracy", "confusion_matrix", "calibration_error"]:
        cases.classify(name, "score", "bits")
        cases.classify(name, "rounded", "bits")
        cases.classify(name, "tag_logits", "some_tags", "binary", ignore_index=-1)
    cases.classify("accuracy", "score", "bits", threshold=0.8)
    for norm in NORMS:
        cases.classify("calibration_error", "rounded", "bits", norm=norm, n_bins=10)


def add_multilabel(cases: Cases) -> None:
    def classify(name: str, **options: object) -> None:
        cases.classify(name, "tag_logits", "tags", "multilabel", **options)
        cases.classify(name, "tag_probs", "some_tags", "multilabel", ignore_index=-1, **options)

    for name in CLASS_SCORES + RANKINGS:
        for average in AVERAGES:
            classify(name, average=average)
    for name in CLASS_SCORES:
        cases.classify(name, "tag_probs", "rare_tags", "multilabel", average="macro", threshold=0.9)
    for normalize in ["none", "true", "pred", "all"]:
        classify("confusion_matrix", normalize=normalize)
    classify("accuracy")
    classify("accuracy", threshold=0.7)


def add_pictures(cases: Cases) -> None:
    def classify(name: str, **options: object) -> None:
        cases.classify(name, "pixels", "segments", **options)
        cases.classify(name, "pixels", "some_segments", ignore_index=255, **options)

    for name in CLASS_SCORES + RANKINGS:
        classify(name, average="none")
        cases.classify(name, "pixels", "regions", "multilabel", average="none")
    for name in ["accuracy", "confusion_matrix"]:
        classify(name)
        cases.classify(name, "pixels", "regions", "multilabel")
    classify("calibration_error")
    cases.classify("iou", "pixels", "regions", "binary")

    tokens = cases.data["pixels"].flatten(2).transpose(1, 2)
    perplexity = functional.text.perplexity(tokens, cases.data["segments"].flatten(1))
    cases.add("perplexity", "pixels", "segments", perplexity, class_dim=1)


def add_regression(cases: Cases) -> None:
    cases.regress("mean_absolute_error", "logits", "values")
    for squared in [True, False]:
        cases.regress("mean_squared_error", "logits", "values", squared=squared)
    for multioutput in ["uniform_average", "variance_weighted", "raw_values"]:
        for adjusted in [0, 5]:
            cases.regress("r2", "logits", "near_logits", multioutput=multioutput, adjusted=adjusted)
    for adjusted in [0, 58, 59, 60]:
        cases.regress("r2", "rounded_score", "score", adjusted=adjusted)


def main() -> None:
    cases = Cases()
    for add in [add_multiclass, add_binary, add_multilabel, add_pictures, add_regression]:
        add(cases)
    write("metrics", {"data": cases.data, "cases": cases.all})


if __name__ == "__main__":
    main()

"""torchmetrics' values, on data in which every class occurs."""

import torch
from common import write
from torchmetrics import functional


def main() -> None:
    torch.manual_seed(0)
    labels, bits = torch.randint(4, (60,)), torch.randint(2, (60,))
    logits = (torch.randn(60, 4) + torch.eye(4)[labels]).double()
    score = (2 * torch.randn(60) + bits).double()
    padded = labels.masked_fill(torch.rand(60) < 0.2, -100)
    data = {
        "logits": logits,
        "probs": logits.softmax(1),
        "score": score,
        "rounded": score.sigmoid().round(decimals=1),  # it has ties
        "labels": labels,
        "padded": padded,
        "bits": bits,
        "values": torch.randn(60, 4).double(),
    }
    cases = []

    def add(name: str, output: str, target: str, value: torch.Tensor, **options: object) -> None:
        options |= {"target_field": target}
        if output in ("probs", "rounded"):
            options["input"] = "probs"
        cases.append({"name": name, "output": output, "options": options, "value": value})

    def classify(name: str, output: str, target: str, **options: object) -> None:
        task = {"task": "binary"} if target == "bits" else {"task": "multiclass", "num_classes": 4}
        function = getattr(functional, "f1_score" if name == "f1" else name)
        add(
            name, output, target, function(data[output], data[target], **task, **options), **options
        )

    for name in ["precision", "recall", "f1", "auroc"]:
        for average in ["macro", "weighted", "none"] + (["micro"] if name != "auroc" else []):
            classify(name, "logits", "labels", average=average)
            classify(name, "probs", "padded", average=average, ignore_index=-100)
    for name in ["accuracy", "precision", "recall", "f1", "auroc", "confusion_matrix"]:
        classify(name, "score", "bits")
        classify(name, "rounded", "bits")
    for normalize in ["none", "true", "pred", "all"]:
        classify("confusion_matrix", "logits", "labels", normalize=normalize)
    for top_k in [1, 2]:
        classify("accuracy", "logits", "labels", top_k=top_k)
        classify("accuracy", "logits", "padded", top_k=top_k, ignore_index=-100)
    classify("accuracy", "score", "bits", threshold=0.8)

    perplexity = functional.text.perplexity(logits[None], padded[None], ignore_index=-100)
    add("perplexity", "logits", "padded", perplexity, ignore_index=-100)
    add("perplexity", "probs", "padded", perplexity, ignore_index=-100)
    add(
        "mean_absolute_error",
        "logits",
        "values",
        functional.mean_absolute_error(logits, data["values"]),
    )
    for squared in [True, False]:
        error = functional.mean_squared_error(logits, data["values"], squared=squared)
        add("mean_squared_error", "logits", "values", error, squared=squared)
    write("metrics", {"data": data, "cases": cases})


if __name__ == "__main__":
    main()

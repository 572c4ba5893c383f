"""A whole kind of trial in one file. A trial looks its variant's dish up in a price list, and adds noise.

Run as a script, this adds its row to the table of kinds and then is the `benchseal` command.
"""

import json
import random
from typing import Annotated

from markupsafe import Markup
from pydantic import Field

from benchseal.config.fields import Table, Text
from benchseal.config.tables import Metric
from benchseal.core.trials import Value
from benchseal.kinds.base import Kind, Section
from benchseal.kinds.executor import Executor, new_trial
from benchseal.kinds.registry import KINDS, KindKeys


class Menu(Table):
    prices: Text
    noise: Annotated[float, Field(ge=0, lt=1)] = 0.001
    note: Text | None = None


class DishKeys(Table):
    dish: Text | None = None


KEYS = KindKeys(tables={"menu": Menu}, variant=DishKeys, selects=lambda campaign: bool(campaign.table(Menu)))


class MenuExecutor(Executor):
    count = 0

    def __init__(self, context, prices):
        from benchseal.schemas import documents, samples

        self.campaign, self.prices = context.campaign, prices
        self.samples = samples.SampleWriter(context.folder / documents.SAMPLES)

    def take(self, blocks, config_of, timeout=None):
        for block in blocks:
            yield [self.trial(slot, config_of(slot)) for slot in block]

    def trial(self, slot, config):
        case, dish = (
            self.campaign.case_list()[slot.case],
            self.campaign.variants[slot.variant].view(DishKeys).dish,
        )
        noise = self.campaign.table(Menu).noise * random.Random(f"{slot.seed}{slot.variant}").random()
        price = self.prices[dish] * case["guests"] * (1 - config.get("discount", 0)) * (1 + noise)
        trial = new_trial(slot, case, dict(config))
        trial.values = [Value("price", price, "EUR", "lower")]
        self.samples.add(trial)
        self.count += 1
        return trial

    def close(self):
        self.samples.close()


class MenuKind(Kind):
    def metrics(self, campaign):
        return {"price": Metric()}

    def validate(self, project):
        for name, variant in project.campaign.variants.items():
            if not variant.view(DishKeys).dish:
                yield f"variants.{name}.dish: is required; add it"

    def input_files(self, project):
        return [project.root / project.campaign.table(Menu).prices]

    def open_executor(self, context):
        (path,) = self.input_files(context.project)
        return MenuExecutor(context, json.loads(path.read_text()))

    def report_sections(self, run, result):
        dishes = [variant.view(DishKeys).dish for variant in run.campaign.variants.values()]
        return [Section("menu", "On the menu", Markup("<p>{}</p>").format(" or ".join(dishes)))]


if __name__ == "__main__":
    KINDS.insert(0, ("menu", "toy_kind:KEYS", "toy_kind:MenuKind"))

    from benchseal.cli import main

    main()

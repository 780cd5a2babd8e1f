"""Training loops as people write them. `# TL4nn` marks each line that must be reported."""

import re
from textwrap import dedent

import pytest

from tests import programs
from tests.programs.markers import marked, reported
from torchlint.rules.registry import RULES

PRELUDE = """import torch
import torch.nn.functional as F
import torchvision
import elsewhere
from torch import nn
from torch.nn.utils import clip_grad_norm_
from torch.utils.data import DataLoader, DistributedSampler

model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = elsewhere.loader()
"""
DEFAULT = {
    "totals": """
        def train(model, criterion, optimizer, loader):
            total, weighted, numbers, history, logged = 0, 0.0, 0, [], []
            for x, y in loader:
                optimizer.zero_grad()
                loss = criterion(model(x), y)
                loss.backward()
                optimizer.step()
                total = total + loss  # TL401
                weighted += loss * len(x)  # TL401
                history.append(loss)  # TL401
                numbers += loss.item() * len(x)
                logged.append(loss.detach())
    """,
    "held_criterion_in_a_large_file": """
        class Scorer(nn.Module):
            def __init__(self):
                super().__init__()
                self.head, self.judge = nn.Linear(4, 2), nn.CrossEntropyLoss()
            def score(self, x, y):
                return self.judge(self.head(x).softmax(1), y)  # TL407
    """,
    "one_loop_for_both_phases": """
        for epoch in range(elsewhere.epochs):
            for phase in ["train", "val"]:
                model.train() if phase == "train" else model.eval()
                for x, y in loader:
                    optimizer.zero_grad()
                    with torch.set_grad_enabled(phase == "train"):
                        loss = F.cross_entropy(model(x), y)
                    if phase == "train":
                        loss.backward()
                        optimizer.step()
    """,
    "detach_of_a_tensor_without_a_graph": """
        for x, y in loader:
            online = model(x)
            with torch.no_grad():
                goal = online.clone()
                goal.detach()
            online.detach()  # TL412
            print(online, goal)
    """,
    "one_report_for_one_missing_zero_grad": """
        def update(network, optimizer, x):
            network(x).mean().backward()
            optimizer.step()
        for epoch in range(elsewhere.epochs):
            for x, _ in loader:
                update(model, optimizer, x)  # TL402
        tuner = torch.optim.Adam(model.parameters())
        for x, _ in loader:
            update(model, tuner, x)
    """,
    "totals_that_span_one_step": """
        def under_accelerate(accelerator):
            window, history = [], []
            for x, y in loader:
                with accelerator.accumulate(model):
                    loss = F.cross_entropy(model(x), y)
                    window.append(loss)
                    history.append(loss)  # TL401
                    accelerator.backward(loss)
                    optimizer.step()
                    optimizer.zero_grad()
                if accelerator.sync_gradients:
                    window = []
        def by_hand():
            window, running = 0, 0
            for count, (x, y) in enumerate(loader):
                loss = F.cross_entropy(model(x), y)
                loss.backward()
                window += loss
                running += loss  # TL401
                if count % 4 == 3:
                    optimizer.step()
                    optimizer.zero_grad()
                    window = 0
                if count % 100 == 99:
                    running = 0
    """,
    "gradients_set_now_and_then": """
        for count, (x, y) in enumerate(loader):
            F.cross_entropy(model(x), y).backward()
            optimizer.step()  # TL402
            if count % 50 == 49:
                for weight in model.parameters():
                    weight.grad = None
    """,
    "subclasses_of_data_loader": """
        class Shown(DataLoader):
            def __iter__(self):
                return elsewhere.progress(super().__iter__())
        class Sharded(DataLoader):
            def __init__(self, rows):
                super().__init__(rows, sampler=DistributedSampler(rows))
        def train(batches):
            for x, y in batches:
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
        def shown(rows):
            batches = Shown(rows, sampler=DistributedSampler(rows))
            for epoch in range(9):
                train(batches)  # TL417
        def sharded(rows):
            batches = Sharded(rows)
            for epoch in range(9):
                train(batches)  # TL417
    """,
    "subclass_of_data_loader_that_is_told_the_epoch": """
        class Shown(DataLoader):
            pass
        batches = Shown(loader, sampler=DistributedSampler(loader))
        for epoch in range(9):
            batches.sampler.set_epoch(epoch)
            for x, y in batches:
                F.cross_entropy(model(x), y).backward()
    """,
    "prefetcher_in_a_while_loop": """
        class Prefetcher:
            def __init__(self, batches):
                self.batches = batches
            def reset(self):
                self.stream = iter(self.batches)
            def next(self):
                return next(self.stream, None)
        prefetcher = Prefetcher(DataLoader(loader, sampler=DistributedSampler(loader)))
        for epoch in range(9):
            prefetcher.reset()
            batch = prefetcher.next()
            while batch is not None:  # TL417
                model(batch).mean().backward()
                batch = prefetcher.next()
    """,
    "total_without_grad": """
        total = 0
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            with torch.no_grad():
                total += loss
    """,
    "accelerator": """
        def main(network, accelerator):
            optimizer, total = torch.optim.AdamW(network.parameters()), 0
            for batch in loader:
                loss = network(**batch).loss
                total += loss  # TL401
                accelerator.clip_grad_norm_(network.parameters(), 1.0)  # TL404
                accelerator.backward(loss)
                optimizer.step()
                optimizer.zero_grad()
    """,
    "clipping_in_a_single_update": """
        def update(x, y):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            clip_grad_norm_(model.parameters(), 1.0)  # TL404
    """,
    "clipping_for_a_second_optimizer": """
        def update(x, y, other, its_optimizer):
            optimizer.zero_grad()
            F.cross_entropy(other(model(x)), y).backward()
            optimizer.step()
            clip_grad_norm_(other.parameters(), 1.0)
            its_optimizer.step()
    """,
    "accumulation_zeroed_in_every_turn": """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()  # TL403
            F.cross_entropy(model(x), y).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()
    """,
    "accumulation_zeroed_at_its_start": """
        for i, (x, y) in enumerate(loader):
            if i % 4 == 0:
                optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()
    """,
    "bad_batches_are_skipped": """
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            if loss.isfinite():
                optimizer.step()
            if i % 10 == 0:
                print(loss)
    """,
    "accumulation_never_zeroed": """
        for i, (x, y) in enumerate(loader):
            F.cross_entropy(model(x), y).backward()
            if (i + 1) % 4 == 0:
                optimizer.step()  # TL402
    """,
    "batches_left_where_they_were": """
        for x, y, graph in loader:
            x.to("cuda")  # TL412
            y.cuda()  # TL412
            graph.to("cuda")
            out = model(x)
            F.cross_entropy(out + elsewhere.network(graph), y)
            shown = out.detach()
            shown.cpu()  # TL412
            shown.numpy()
            out.cpu()
    """,
    "plots": """
        def draw(axes, x, y, best):
            axes.scatter(x, y)
            axes.scatter(x[best], y[best])
    """,
    "probability_of_the_target": """
        def focus(x, y):
            return 1 + F.nll_loss(model(x).softmax(1), y, reduction="none")
    """,
    "a_folder_for_each_process": """
        def main(rank):
            wrapped = nn.parallel.DistributedDataParallel(model)
            for x, y in DataLoader(torchvision.datasets.ImageFolder(f"shards/{rank}")):
                F.cross_entropy(wrapped(x), y).backward()
    """,
    "metrics": """
        correct, score, outputs = 0, 0, []
        for x, y in loader:
            optimizer.zero_grad()
            out = model(x)
            loss = F.cross_entropy(out, y)
            loss += out.norm()
            loss.backward()
            optimizer.step()
            correct += (out.argmax(1) == y).sum() + (out.max(1)[1] == y).sum()
            score += elsewhere.accuracy(out, y)
            outputs.append(out)  # TL401
    """,
    "truncated_backpropagation": """
        total, pending = 0, []
        for step, (x, y) in enumerate(loader):
            loss = F.cross_entropy(model(x), y)
            total += loss
            pending.append(loss)
            if step % 8 == 0:
                optimizer.zero_grad()
                (total + sum(pending)).backward()
                optimizer.step()
                total, pending = 0, []
    """,
    "parts_of_an_unknown_output": """
        def train(model, loader):
            seen = 0
            for batch in loader:
                out = model(batch)
                out.loss.backward()
                seen += out.tokens
    """,
    "zeroed_once_an_epoch": """
        for epoch in range(10):
            optimizer.zero_grad()
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                optimizer.step()  # TL402
    """,
    "never_zeroed_in_a_helper": """
        def train():
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                optimizer.step()  # TL402
        for epoch in range(10):
            train()
    """,
    "other_ways_to_zero": """
        def by_hand():
            for parameter in model.parameters():
                parameter.grad = None
        def in_place():
            for parameter in model.parameters():
                parameter.grad.data.zero_()
        for zero in (by_hand, in_place, model.zero_grad, lambda: elsewhere.reset(model)):
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
                zero()
    """,
    "optimizer_handed_over": """
        hooks = elsewhere.Hooks(optimizer)
        for x, y in loader:
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            hooks.after_step()
    """,
    "closure": """
        for x, y in loader:
            def closure():
                optimizer.zero_grad()
                loss = F.cross_entropy(model(x), y)
                loss.backward()
                clip_grad_norm_(model.parameters(), 1)
                return loss
            optimizer.step(closure)
    """,
    "gan": """
        judge = nn.Linear(2, 1)
        judge_optimizer = torch.optim.Adam(judge.parameters())
        for x, _ in loader:
            judge(model(x).detach()).mean().backward()
            judge_optimizer.step()  # TL402
            optimizer.zero_grad()
            judge(model(x)).mean().backward()
            optimizer.step()
    """,
    "gan_that_clears_the_judge": """
        judge = nn.Linear(2, 1)
        for x, _ in loader:
            optimizer.zero_grad()
            judge(model(x)).mean().backward()
            judge.zero_grad()
            optimizer.step()
    """,
    "accumulation_with_amp": """
        scaler = torch.amp.GradScaler()
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(10):
            for index, (x, y) in enumerate(loader):
                scaler.scale(F.cross_entropy(model(x), y) / 4).backward()
                if (index + 1) % 4 == 0:
                    scaler.unscale_(optimizer)
                    clip_grad_norm_(model.parameters(), 1)
                    scaler.step(optimizer)
                    scaler.update()
                    optimizer.zero_grad()
                    scheduler.step()
    """,
    "amp_in_a_function": """
        def train(model, optimizer, scaler, loader):
            for x, y in loader:
                optimizer.zero_grad()
                scaler.scale(F.cross_entropy(model(x), y)).backward()
                clip_grad_norm_(model.parameters(), 1)  # TL405
                scaler.step(optimizer)  # TL424
    """,
    "trainer": """
        class Trainer:
            def __init__(self, model):
                self.model = model
                self.optimizer = torch.optim.Adam(model.parameters())
            def update(self):
                self.model.zero_grad()
                self.optimizer.step()
            def fit(self, loader):
                for x, y in loader:
                    F.cross_entropy(self.model(x), y).backward()
                    self.update()  # TL403
    """,
    "bad_batch_skipped": """
        optimizer.zero_grad()
        optimizer.step()
        for x, y in loader:
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            if loss.isnan():
                optimizer.zero_grad()
            optimizer.step()
            optimizer.zero_grad()
    """,
    "clipped_after_the_step": """
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            clip_grad_norm_(model.parameters(), 1)  # TL404
            print(clip_grad_norm_(model.parameters(), float("inf")))
    """,
    "scheduler_in_the_epoch_loop": """
        def train_epoch():
            for x, y in loader:
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for epoch in range(100):
            scheduler.step()  # TL406
            train_epoch()
    """,
    "scheduler_caught_up": """
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10)
        for _ in range(elsewhere.start):
            scheduler.step()
        for epoch in range(elsewhere.start, 100):
            if epoch > 0:
                scheduler.step()
            optimizer.zero_grad()
            model(loader.x).sum().backward()
            optimizer.step()
    """,
    "activations": """
        probabilities = nn.Sequential(nn.Linear(4, 2), nn.Softmax(1))
        x, y = elsewhere.batch()
        nn.CrossEntropyLoss()(probabilities(x), y)  # TL407
        F.nll_loss(probabilities(x), y)  # TL407
        F.binary_cross_entropy_with_logits(model(x).sigmoid().view(-1), y)  # TL407
        nn.BCELoss()(model(x).squeeze(), y)  # TL408
        F.nll_loss(model(x), y)  # TL408
        F.nll_loss(probabilities(x).log(), y)
        F.cross_entropy(model(x).log_softmax(1), y)
        F.cross_entropy(model(x), probabilities(x))
        F.binary_cross_entropy(model(x).sigmoid_(), y)
        F.binary_cross_entropy(model(x).sigmoid() if elsewhere.flag else model(x), y)
    """,
    "validation_helper": """
        @torch.no_grad()
        def validate():
            model.eval()
            return [model(x) for x, _ in loader]
        model.train()
        for epoch in range(10):
            for x, y in loader:
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
            validate()  # TL409
    """,
    "final_evaluation_and_frozen_teacher": """
        teacher = torchvision.models.resnet18()
        for epoch in range(elsewhere.epochs):
            teacher.eval()
            for x, y in loader:
                optimizer.zero_grad()
                F.mse_loss(model(x), teacher(x)).backward()
                optimizer.step()
            if epoch == elsewhere.epochs - 1:
                model.eval()
    """,
    "dropout": """
        class Block(nn.Module):
            def __init__(self, rate=0.1):
                super().__init__()
                self.rate = rate
            def forward(self, x, rate):
                x = F.dropout(x, self.rate)  # TL410
                x = F.alpha_dropout(x)  # TL410
                if self.training:
                    x = F.dropout(x)
                x = F.dropout(x, self.rate if self.training else 0)
                x = F.dropout(x, rate)
                return F.dropout(x, 0.5, training=True)
        Block().train()(loader.x, 0.1)
    """,
    "evaluation": """
        def evaluate(network):
            network.eval()
            for x, _ in loader:
                print(network(x))  # TL411
        evaluate(model)
    """,
    "evaluation_without_graphs": """
        def called_from_elsewhere(network):
            network.eval()
            for x, _ in loader:
                print(network(x))
        model.eval()
        for x, _ in loader:
            model(x.requires_grad_()).sum().backward()
        model.requires_grad_(False)
        for x, _ in loader:
            print(model(x))
    """,
    "lightning": """
        import lightning
        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = nn.Linear(4, 2)
            def training_step(self, batch):
                optimizer = self.optimizers()
                optimizer.zero_grad()
                self.manual_backward(self.net(batch).sum())
                optimizer.step()
            def validation_step(self, batches):
                self.net.eval()
                for batch in batches:
                    self.log("score", self.net(batch).sum())
    """,
    "discarded": """
        def prepare(x: torch.Tensor, anything, network: nn.Module):
            x.to("cuda")  # TL412
            x.clamp_(0, 1)
            anything.to("cuda")
            anything.detach()
            network.to("cuda")
            with elsewhere.raises(RuntimeError):
                x.view(-1)
    """,
    "state": """
        class Block(nn.Module):
            def __init__(self, device, start):
                super().__init__()
                self.a = nn.Parameter(torch.ones(4)).to(device)  # TL413
                self.gram = nn.Parameter(torch.mm(start, start.t())).to(device)
                self.b = nn.Parameter(torch.ones(4, device=device)).to(device)
                self.c = nn.Parameter(torch.ones(4).to(device))
                self.c.require_grad = False  # TL415
                self.require_grad = False
                table = torch.zeros(4, 4).float()
                table.require_grad = False
                table.require_grad = True  # TL415
                self.register_buffer("table", table)
                torch.ones(4, requires_grad=True).require_grad = False  # TL415
                self.lazy = None
            def forward(self, x):
                if self.lazy is None:
                    self.lazy = nn.Linear(x.shape[1], 4)
                blur = nn.Conv1d(1, 1, 3)
                blur.weight.data.fill_(1 / 3)
                head = nn.Sequential(nn.Linear(4, 4), nn.ReLU())  # TL414
                return nn.Softmax(1)(head(blur(self.lazy(x))))
    """,
    "modes_that_are_a_setting_of_the_layer": """
        def fit(network):
            optimizer = torch.optim.SGD(network.parameters())
            for x, _ in loader:
                optimizer.zero_grad()
                network(x, x, x)[0].mean().backward()
                optimizer.step()
                network.eval()
        fit(nn.MultiheadAttention(4, 1))
        recurrent = nn.LSTM(4, 4, num_layers=2, dropout=0.5)
        idle = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.0), nn.InstanceNorm1d(4), nn.GRU(4, 4))
        for x, _ in loader:
            optimizer.zero_grad()
            (recurrent(x)[0] + idle(x)[0]).mean().backward()
            optimizer.step()
            recurrent.eval()  # TL409
            idle.eval()
    """,
    "another_framework_beside_torch": """
        import paddle
        def train(network, optimizer):
            network.train()
            total = 0
            for x, y in loader:
                loss = network(paddle.to_tensor(x), y)
                loss.backward()
                total += loss
            network.eval()
            for x, y in loader:
                print(network(x))
        total = 0
        for x, y in loader:
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            total += loss  # TL401
    """,
    "unknown_model_whose_output_is_written_to": """
        detector = elsewhere.detector()
        detector.eval()
        def detect(x):
            boxes = detector(x)
            boxes[:, :4] = boxes[:, :4] / 2
        for x, _ in loader:
            detect(x)
    """,
    "prepared_loader": """
        wrapped = nn.parallel.DistributedDataParallel(model)
        data = torchvision.datasets.MNIST("data")
        loaders = DataLoader(data), DataLoader(data, sampler=DistributedSampler(data))
        optimizer, *loaders = elsewhere.accelerator().prepare(optimizer, *loaders)
        for epoch in range(10):
            for batches in loaders:
                for x, y in batches:
                    F.cross_entropy(wrapped(x), y).backward()
    """,
    "optimizers_known_by_their_use": """
        def argument(network, stepper, schedule):
            stepper.zero_grad()
            for x, y in loader:
                F.cross_entropy(network(x), y).backward()
                stepper.step()  # TL402
                schedule.step()
        def after_its_scheduler(network, stepper, schedule):
            for x, y in loader:
                F.cross_entropy(network(x), y).backward()
                schedule.step()
                stepper.step()  # TL402
                print(stepper.param_groups)
        class Runner:
            def __init__(self, recipe, network):
                self.network, self.stepper = network, recipe.build(network)
                self.scaler = recipe.scaler()
            def update(self):
                self.scaler.step(self.stepper)
                self.scaler.update()
            def run(self):
                for x, y in loader:
                    self.scaler.scale(F.cross_entropy(self.network(x), y)).backward()
                    self.update()  # TL402
    """,
    "one_step_for_each_optimizer": """
        def last_turn_only(stepper, batches):
            for index, (x, y) in enumerate(batches):
                F.cross_entropy(model(x), y).backward()
                if index and index == len(batches) - 1:
                    stepper.step()
        def each_in_turn(clients, steppers, scaler):
            for client in clients:
                client.loss(model(client.x)).backward()
                client.stepper.step()
            for index, stepper in enumerate(steppers):
                if index % 2:
                    scaler.scale(model(loader.x).sum()).backward()
                    scaler.step(stepper)
            scaler.update()
            for index in range(len(steppers)):
                if index % 2:
                    model(loader.x).sum().backward()
                    steppers[index].step()
        for x, y in loader:
            fresh = nn.Linear(4, 2)
            F.cross_entropy(fresh(x), y).backward()
            torch.optim.SGD(fresh.parameters()).step()
    """,
    "steps_of_other_things": """
        def engine_zeroes(engine):
            for x, y in loader:
                engine.backward(F.cross_entropy(engine(x), y))
                engine.step()
        def profiled(environment):
            with torch.profiler.profile() as profiler:
                for x, y in loader:
                    F.cross_entropy(model(x), y).backward()
                    environment.step(x)
                    profiler.step()
        def wrapper_with_words_of_its_own(stepper):
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                stepper.step()
                stepper.clear()
    """,
    "code_out_of_sight_that_cannot_zero_each_step": """
        average = elsewhere.Average(model)
        elsewhere.restore(model, optimizer)
        for index, (x, y) in enumerate(loader):
            F.cross_entropy(model(x), y).backward()
            optimizer.step()  # TL402
            average.update(model)
            if elsewhere.is_time(index):
                elsewhere.save(model, optimizer)
    """,
    "optimizer_classes_of_the_project": """
        class Plain(torch.optim.SGD):
            def step(self):
                super().step()
        class Tidy(torch.optim.SGD):
            def step(self):
                super().step()
                self.zero_grad()
        def fit(unknown):
            plain, tidy = Plain(model.parameters()), Tidy(model.parameters())
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                plain.step()  # TL402
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                tidy.step()
            for x, y in loader:
                F.cross_entropy(model(x), y).backward()
                unknown.step()
    """,
    "subclass_that_zeroes": """
        class Base:
            def after_step(self):
                pass
            def run(self):
                for x, y in loader:
                    F.cross_entropy(model(x), y).backward()
                    optimizer.step()
                    self.after_step()
        class Derived(Base):
            def after_step(self):
                optimizer.zero_grad()
    """,
    "totals_under_settings": """
        def train(network, scaler, settings):
            total, restarted = 0, 0
            for batch in loader:
                loss = network(batch)[0]
                if settings.gpus > 1:
                    loss = loss.mean()
                if settings.half:
                    scaler.scale(loss).backward()
                else:
                    loss.backward()
                total += loss  # TL401
                restarted += loss
                restarted = torch.tensor([restarted])
    """,
    "scalers": """
        def either(old, limit):
            scaler = torch.cuda.amp.GradScaler() if old else torch.amp.GradScaler()
            for x, y in loader:
                optimizer.zero_grad()
                scaler.scale(F.cross_entropy(model(x), y)).backward()
                if limit:
                    clip_grad_norm_(model.parameters(), limit)  # TL405
                scaler.step(optimizer)
                scaler.update()
        def two_optimizers(scaler, other):
            for x, y in loader:
                model.zero_grad()
                scaler.scale(F.cross_entropy(model(x), y)).backward()
                scaler.step(optimizer)
                scaler.scale(F.cross_entropy(model(x), y)).backward()
                scaler.step(other)
                scaler.update()
        def updated_elsewhere_or_disabled(scaler):
            off = torch.amp.GradScaler(enabled=False)
            for x, y in loader:
                model.zero_grad()
                off.scale(scaler.scale(F.cross_entropy(model(x), y))).backward()
                scaler.step(optimizer)
                off.step(optimizer)
                elsewhere.finish(scaler)
    """,
    "clipping_does_not_bring_gradients_back": """
        def train(agent):
            for x, y in loader:
                F.mse_loss(agent.evaluate(x), y).backward()
                agent.optimizer.zero_grad()  # TL403
                clip_grad_norm_(agent.parameters(), 1.0)
                agent.optimizer.step()
    """,
    "accelerate_leaves_zeroing_to_the_loop": """
        from accelerate import Accelerator
        def fit(accelerator, network):
            network, stepper = accelerator.prepare(network, torch.optim.SGD(network.parameters()))
            for x, y in loader:
                with accelerator.accumulate(network):
                    accelerator.backward(F.cross_entropy(network(x), y))
                    stepper.step()  # TL402
        fit(Accelerator(), model)
    """,
    "accelerate_zeroes_too_early": """
        from accelerate import Accelerator
        def fit(accelerator):
            network, stepper = accelerator.prepare(model, optimizer)
            for x, y in loader:
                with accelerator.accumulate(network):
                    stepper.zero_grad()  # TL403
                    accelerator.backward(F.cross_entropy(network(x), y))
                    stepper.step()
        fit(Accelerator(gradient_accumulation_steps=4))
        accelerator = Accelerator()
        for x, y in loader:
            with accelerator.accumulate(model):
                optimizer.zero_grad()
                accelerator.backward(F.cross_entropy(model(x), y))
                optimizer.step()
    """,
    "deepspeed_zeroes": """
        from accelerate import Accelerator
        accelerator = Accelerator(deepspeed_plugin=elsewhere.plugin())
        model, optimizer = accelerator.prepare(model, optimizer)
        for x, y in loader:
            accelerator.backward(F.cross_entropy(model(x), y))
            optimizer.step()
    """,
    "lightning_runs_steps_in_a_loop": """
        import lightning
        class Manual(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.automatic_optimization = False
                self.first, self.second = nn.Linear(4, 2), nn.Linear(4, 2)
            def training_step(self, batch, index):
                first, second = self.optimizers()
                first.zero_grad()
                self.manual_backward((self.first(batch) + self.second(batch)).sum())
                self.log("step", index)
                first.step()
                second.step()  # TL402
            def configure_optimizers(self):
                optimizers = [torch.optim.SGD(n.parameters()) for n in (self.first, self.second)]
                return optimizers, [torch.optim.lr_scheduler.StepLR(optimizers[0], 1)]
        class ZeroedInAHook(Manual):
            def training_step(self, batch, index):
                self.manual_backward(self.first(batch).sum())
                self.optimizers()[0].step()
            def on_train_batch_end(self, outputs, batch, index):
                self.zero_grad()
        class Automatic(lightning.LightningModule):
            def training_step(self, batch):
                self.optimizers().step()
                return model(batch).sum()
    """,
    "samplers_told_apart": """
        data = elsewhere.data()
        told, forgotten = DistributedSampler(data), DistributedSampler(data)
        first = DataLoader(data, sampler=told)
        second = DataLoader(data, batch_sampler=torch.utils.data.BatchSampler(forgotten, 8, True))
        for epoch in range(10):
            told.set_epoch(epoch)
            for x, y in first:
                F.cross_entropy(model(x), y).backward()
            for x, y in second:  # TL417
                F.cross_entropy(model(x), y).backward()
    """,
    "arguments_from_an_unknown_batch": """
        def score(tokens=None):
            if tokens is None:
                raise ValueError
            return model(tokens).sum()
        for batch in loader:
            score(**batch).backward()
            optimizer.step()  # TL402
    """,
    "distributed": """
        wrapped = nn.parallel.DistributedDataParallel(model)
        data = torchvision.datasets.MNIST("data")
        whole = DataLoader(data, shuffle=True)  # TL416
        streamed = DataLoader(elsewhere.shards())
        shuffled = DataLoader(data, sampler=DistributedSampler(data))
        ordered = DataLoader(data, sampler=DistributedSampler(data, shuffle=False))
        def train(batches):
            for index, (x, y) in enumerate(batches):
                F.cross_entropy(wrapped(x), y).backward()
        for epoch in range(10):
            train(whole)
            train(streamed)
            train(shuffled)  # TL417
            train(ordered)
    """,
}
OPTIONAL = {
    "loaders": """
        DataLoader(elsewhere.data(), num_workers=0)  # TL418
        DataLoader(elsewhere.data(), num_workers=elsewhere.workers)
        DataLoader(elsewhere.data(), **elsewhere.options)
        DataLoader(elsewhere.data(), 8, True, None, None, 4)
        DataLoader(torch.utils.data.TensorDataset(torch.ones(2)))  # TL418
        def factory():
            def never_called():
                return DataLoader(elsewhere.data(), num_workers=0)  # TL418
    """,
    "validation_inside_the_step": """
        torch.manual_seed(0)
        for x, y in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
            for score in model(x):
                print(score.cpu().numpy().tolist())  # TL420
            model.eval()
            for other, _ in loader:
                print(model(other).item())  # TL411
            model.train()
    """,
    "transfers_that_differ_or_are_remembered": """
        import functools
        scale = torch.ones(2)
        @functools.lru_cache
        def on(device):
            return scale.to(device)
        def remembering(size):
            return functools.lru_cache(size)
        @remembering(8)
        def kept_on(device):
            return scale.to(device)
        @elsewhere.empties_cache
        def fresh_on(device):
            return scale.to(device)  # TL421
        def spread(shards, device):
            for shard_device, shard in shards:
                shard.mul_(scale.to(shard_device))
                shard.mul_(scale.to(shard.device))
                shard.mul_(on(device) * kept_on(device) * fresh_on(device))
                shard.mul_(scale.to(device))  # TL421
        spread(elsewhere.shards(), "cuda")
    """,
    "seeded_and_stepped_every_turn": """
        elsewhere.seed_everything(0)
        weights = torch.ones(2)
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x.cuda()), y, weights.cuda())  # TL421
            loss.backward()
            optimizer.step()
            print(loss.item(), weights.to(torch.float16))
    """,
}
CASES = {name: PRELUDE + dedent(source) for name, source in (DEFAULT | OPTIONAL).items()}


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    every = [code for code in RULES if code.startswith("TL4")]
    settings = {name: f"select = {['TL4'] if name in DEFAULT else every}" for name in CASES}
    return programs.lint(programs.write(tmp_path_factory.mktemp("loops"), CASES, settings))


@pytest.mark.parametrize("name", CASES)
def test_exactly_the_marked_lines_are_reported(name, findings):
    assert reported(findings[name]) == marked(CASES[name])


@pytest.mark.parametrize("code", ["TL401", "TL410", "TL412", "TL413", "TL415", "TL419"])
def test_fix_gives_the_corrected_example(code, tmp_path):
    failing, corrected = re.findall(r"(?ms)^```python\n(.*?)^```", RULES[code].page)
    imports = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
    programs.write(tmp_path, {code: imports + failing})
    programs.lint(tmp_path, "--select", code, "--fix", "--unsafe-fixes")
    assert programs.read(tmp_path) == {code: imports + corrected}


def test_model_of_another_file_that_takes_gradients_is_not_reported(tmp_path):
    script = "from nets import Net\nnet = Net()\nnet.eval()\nfor x in input():\n    net(x)\n"
    network = dedent("""
        import torch
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.linear = torch.nn.Linear(4, 1)
            def forward(self, x):
                return self.linear(x)
    """)
    saliency = "    def saliency(self, y, x):\n        return torch.autograd.grad(y, x)\n"
    programs.write(tmp_path, {"plain": script, "explaining": script})
    (tmp_path / "plain" / "nets.py").write_text(network)
    (tmp_path / "explaining" / "nets.py").write_text(network + saliency)
    assert list(programs.lint(tmp_path, "--select", "TL411")) == ["plain"]


@pytest.mark.parametrize("mode", [True, False])
def test_grad_mode_that_a_constructor_sets_outlasts_it(mode, tmp_path):
    script = "from serving import Server\nserver = Server()\nfor x in input():\n    server.run(x)\n"
    server = dedent(f"""
        import torch
        class Server:
            def __init__(self):
                torch.set_grad_enabled({mode})
                self.net = torch.nn.Linear(4, 1)
                self.net.eval()
            def run(self, x):
                print(self.net(x))
    """)
    programs.write(tmp_path, {"script": script})
    (tmp_path / "script" / "serving.py").write_text(server)
    assert bool(programs.lint(tmp_path, "--select", "TL411")) == mode


def test_what_a_helper_of_another_file_does_is_allowed_for(tmp_path):
    script = PRELUDE + dedent("""
        from engine import train
        sampler = DistributedSampler(elsewhere.data())
        loader = DataLoader(elsewhere.data(), sampler=sampler)
        for epoch in range(10):
            train(model, optimizer, loader, sampler, epoch)
            optimizer.step()
            model.eval()
    """)
    helper = dedent("""
        def train(model, optimizer, loader, sampler, epoch):
            model.train()
            sampler.set_epoch(epoch)
            optimizer.zero_grad()
            for x in loader:
                model(x).sum().backward()
    """)
    programs.write(tmp_path, {"script": script})
    (tmp_path / "script" / "engine.py").write_text(helper)
    assert programs.lint(tmp_path, "--select", "TL4") == {}


@pytest.mark.parametrize(
    ("helper", "is_reported"),
    [
        ("def finish(self):\n        self.count += 1", True),
        ("def finish(self):\n        self.optimizer.zero_grad()", False),
        ("def step(self):\n        self.inner.step()\n        self.inner.zero_grad()", False),
        ("def step(self):\n        self.inner.zero_grad()\n        self.loss.backward()", True),
    ],
)
def test_unknown_objects_may_be_of_any_class_in_the_project(helper, is_reported, tmp_path):
    loop = dedent("""
        import torch
        def train(network, optimizer, hooks, batches):
            for x in batches:
                network(x).sum().backward()
                optimizer.step()
                hooks.finish()
    """)
    programs.write(tmp_path, {"loop": loop})
    (tmp_path / "loop" / "helpers.py").write_text(f"class Helper:\n    {helper}\n")
    assert bool(programs.lint(tmp_path, "--select", "TL402")) is is_reported


@pytest.mark.parametrize("unscaling", ["", "scaler.unscale_(optimizer)"])
def test_update_whose_backward_is_in_another_file(unscaling, tmp_path):
    update = dedent("""
        import torch
        def update(network, optimizer, scaler):
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
    """)
    caller = dedent(f"""
        from model import update
        def train(loss, network, optimizer, scaler):
            scaler.scale(loss).backward()
            {unscaling}
            update(network, optimizer, scaler)
    """)
    programs.write(tmp_path, {"split": update})
    (tmp_path / "split" / "caller.py").write_text(caller)
    found = programs.lint(tmp_path, "--select", "TL405", "--exclude", "caller.py")
    assert bool(found) is not bool(unscaling)


def test_state_that_a_lightning_module_carries_into_the_next_batch(tmp_path):
    module = dedent("""
        import lightning, torch
        class Recurrent(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.cell, self.state = torch.nn.RNNCell(4, 4), torch.zeros(2, 4)
            def training_step(self, batch, index):
                self.state = self.cell(batch, self.state)
                return {"loss": self.state.sum()}
    """)
    hook = "    def on_train_batch_end(self, *_):\n        self.state = self.state.detach()\n"
    programs.write(tmp_path, {"carried": module, "detached": module + hook})
    found = programs.lint(tmp_path, "--select", "TL1")
    assert {name: [code for _, code, _ in found[name]] for name in found} == {"carried": ["TL104"]}


def test_a_missing_no_grad_gets_one_report(tmp_path):
    loop = PRELUDE + "model.eval()\nfor x, _ in loader:\n    print(model(x){})\n"
    programs.write(tmp_path, {"raises": loop.format(".numpy()"), "wastes": loop.format("")})
    found = programs.lint(tmp_path, "--select", "TL1,TL41", "--ignore", "TL418")
    codes = {name: [code for _, code, _ in found[name]] for name in found}
    assert codes == {"raises": ["TL108"], "wastes": ["TL411"]}
    programs.lint(tmp_path, "--select", "TL1,TL41", "--fix")
    assert ".detach().numpy()" in programs.read(tmp_path)["raises"]


def test_whether_lightning_searches_for_unused_parameters_goes_by_its_release(tmp_path):
    module = dedent("""
        import lightning, torch
        class Net(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.fc = torch.nn.Linear(4, 1)
                self.spare = torch.nn.Linear(4, 1)
            def training_step(self, batch, index):
                return self.fc(batch).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())
        lightning.Trainer(strategy="ddp").fit(Net())
    """)
    programs.write(tmp_path, {"1.9.5": module, "2.1.0": module})
    for release in ("1.9.5", "2.1.0"):
        (tmp_path / release / "requirements.txt").write_text(f"lightning=={release}\n")
    assert list(programs.lint(tmp_path, "--select", "TL601")) == ["2.1.0"]

"""A new run is in order 2, so what release 1 did from its start is reached through a state."""

from torchrecords._order.progress import Run


def in_order_1(loader):
    schedule = loader.stream._schedule
    loader.load_state_dict(schedule.dump(schedule.first()._replace(run=Run(order=1))))
    return loader

import matplotlib.pyplot as plt

from radseek.study.diagrams import draw_flow_chart


def test_draws_boxes_on_grid_and_returns_arrow_table():
    boxes = {"Image\n512 a side": (0, 0), "$x^$": (1, 0), "Result": (1, 1)}
    figure, table = draw_flow_chart(boxes, [("Image", "$x^$"), ("$x^$", "Result", "rank")])
    figure.canvas.draw()  # would fail if the text were read as mathematics
    image, middle, result = (text.get_window_extent() for text in figure.axes[0].texts[:3])
    plt.close(figure)
    assert image.x1 < middle.x0
    assert result.y1 < middle.y0
    assert table.to_numpy().tolist() == [["Image", "$x^$", ""], ["$x^$", "Result", "rank"]]

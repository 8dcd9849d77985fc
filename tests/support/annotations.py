"""The text of annotation files, as each viewer writes it."""

import json


def square(x, y, side):
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]


def geojson(**outlines):
    features = [
        {
            "geometry": {"type": "Polygon", "coordinates": [points]},
            "properties": {"classification": {"name": label}},
        }
        for label, points in outlines.items()
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def halo_region(points, kind="Polygon", negative=0, open_ends=0):
    vertices = "".join(f'<V X="{x}" Y="{y}" />' for x, y in points)
    return (
        f'<Region Type="{kind}" HasEndcaps="{open_ends}" NegativeROA="{negative}">'
        f"<Vertices>{vertices}</Vertices><Comments /></Region>"
    )


def halo(**layers):
    layer = '<Annotation LineColor="65535" Name="{}"><Regions>{}</Regions></Annotation>'
    return f"<Annotations>{''.join(layer.format(*own) for own in layers.items())}</Annotations>"


def ndpa_outline(points, closed=1):
    listed = "".join(f"<point><x>{x}</x><y>{y}</y></point>" for x, y in points)
    return f"<closed>{closed}</closed><pointlist>{listed}</pointlist>"


def ndpa(*shapes):
    """Each shape is a title, a type and its elements. A view's own x and y are not the shape's."""
    view = (
        "<ndpviewstate><title>{}</title><details/><coordformat>nanometers</coordformat>"
        '<x>5</x><y>5</y><annotation type="{}" color="#00ff00">{}</annotation></ndpviewstate>'
    )
    return f"<annotations>{''.join(view.format(*own) for own in shapes)}</annotations>"

"""Small invented graphs and patients, in the real formats."""

import json

import numpy as np
import torch

GENE, TERM, DISEASE = "gene/protein", "effect/phenotype", "disease"
ANNOTATION_HEADER = "database_id\tdisease_name\tqualifier\thpo_id\treference\tfrequency\taspect"


def both_ways(*pairs):
    return torch.tensor([*pairs, *(pair[::-1] for pair in pairs)]).T


def random_edges(rng, num_nodes, num_pairs):
    """With repeated edges and self-loops."""
    return both_ways(*rng.integers(num_nodes, size=(num_pairs, 2)).tolist())


def global_pairs(n_id, edge_index):
    return [tuple(pair) for pair in n_id[edge_index].T.tolist()]


def term(number):
    return f"HP:{number:07}"


def write_hpo(folder, annotations=None, num_diseases=30):
    """Write a release: 6 organs of 10 terms each, and diseases with one gene, G1, G2, ..."""
    folder.mkdir(exist_ok=True)
    parents = dict.fromkeys(range(10, 16), 1)
    parents |= {number: 10 + number % 6 for number in range(100, 160)}
    stanzas = [f"[Term]\nid: {term(1)}\nname: All"]
    stanzas += [
        f"[Term]\nid: {term(child)}\nname: Sign {child}\nis_a: {term(parent)} ! parent"
        for child, parent in parents.items()
    ]
    (folder / "hp.obo").write_text(
        "data-version: hp/releases/2001-01-01\n\n" + "\n\n".join(stanzas)
    )
    if annotations is None:
        annotations = [
            (disease, "", number, f"PMID:{disease}" if at < 2 else "PMID:999", "2/3")
            for disease in range(1, num_diseases + 1)
            for at, number in enumerate(signs_of(disease))
        ]
    rows = [
        f"OMIM:{disease}\tSyndrome {disease}\t{qualifier}\t{term(number)}\t{paper}\t{frequency}\tP"
        for disease, qualifier, number, paper, frequency in annotations
    ]
    (folder / "phenotype.hpoa").write_text("\n".join(["#version: x", ANNOTATION_HEADER, *rows]))
    genes = [f"{5000 + n}\tG{n}\tOMIM:{n}" for n in range(1, num_diseases + 1)]
    (folder / "genes_to_phenotype.txt").write_text(
        "\n".join(["ncbi_gene_id\tgene_symbol\tdisease_id", *genes, "1\t-\tOMIM:1"])
    )
    return folder


def signs_of(disease):
    return np.random.default_rng(disease).choice(np.arange(100, 160), 8, replace=False).tolist()


def write_shepherd(folder, nodes, edges):
    """``nodes`` are (id, type, name); ``edges`` are (x, y, name, mask), and get their reverse."""
    folder.mkdir(exist_ok=True)
    rows = [f"{at}\t{name}\t{kind}\t{label}\tx" for at, (name, kind, label) in enumerate(nodes)]
    header = "node_idx\tnode_id\tnode_type\tnode_name\tnode_source"
    (folder / "KG_node_map.txt").write_text("\n".join([header, *rows]))
    lines = ["x_idx\ty_idx\tfull_relation\tmask"]
    for x, y, name, mask in edges:
        one, other = nodes[x][1], nodes[y][1]
        lines.append(f"{x}\t{y}\t{one};{name};{other}\t{mask}")
        lines.append(f"{y}\t{x}\t{other};{name}{'_rev' * (one == other)};{one}\t{mask}")
    (folder / "KG_edgelist_mask.txt").write_text("\n".join(lines))
    return folder


def packet(name, terms, *, gene=None, disease=None, excluded=(), paper=None):
    features = [{"type": {"id": one}} for one in terms]
    features += [{"type": {"id": one}, "excluded": True} for one in excluded]
    value = {"id": name, "subject": {"id": "1"}}
    if features:
        value["phenotypicFeatures"] = features
    if gene:
        variant = {"variationDescriptor": {"geneContext": {"symbol": gene}}}
        diagnosis = {"genomicInterpretations": [{"variantInterpretation": variant}]}
        diagnosis |= {"disease": {"id": disease}} if disease else {}
        value["interpretations"] = [{"diagnosis": diagnosis}]
    if paper:
        value["metaData"] = {"externalReferences": [{"id": paper}]}
    return value


def cohort(diseases, each=2):
    return [
        packet(
            f"p{disease}-{copy}",
            [term(number) for number in signs_of(disease)[copy : copy + 5]],
            gene=f"G{disease}",
            disease=f"OMIM:{disease}",
            paper=f"PMID:{disease}",
        )
        for disease in diseases
        for copy in range(each)
    ]


def write_lines(path, values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path

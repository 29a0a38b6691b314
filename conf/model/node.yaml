defaults: [_classifier, _self_]
name: node
end_time: 1.0
compile: auto

defaults: [_classifier, _self_]
name: resnet

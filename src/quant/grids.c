#include "quant/grids.h"

#include <pthread.h>

// Read as numbers whose digits are the levels, a grid's points ascend. These are the gaps between them, from 0: a
// letter adds 0 to 25 and gives a point, and a digit adds as many times 26.
static const char iq1_gaps[] =
    "acccccdfcecfgccifcecffcecebgcccbfgecececccbhgccifcecffcecfggfecceccddcceclccigggeebpgggcbbicciceebbcbbcccccccjdc"
    "cccbbcoemcgcccdbecggcelcecffcecfgeifcecffcecfgcefbgibdgcemcccgfcecffcecfggddfccccffceckbcefbgcgececbdmccfdgccccc"
    "ccecegebbbbbbcceiicgcqcciffcecccecigccigecfbcbdefdbbcccbbceccgecdbcbbccbdececcbbccccccccbbfbbbbcbccbbcccbbccbbcb"
    "bcbbccgcbbibbcceecbbcccdbbbdcbcbbgddciemeigcccceccbbcccggckoccecdhbbcecbbcbbeeidbcceecjhhchcccccceecggedkcecffcc"
    "ccfggddfcecffccccfgceghbegccccbbiffcggfccdfcecfgecggfccdfcecficcgibbcecccgigceddmgggcececbdecckcdbccccccgfcfgggg"
    "fbgfceikcecffcecfgckfceckcecidcegkcecgcccgffcfbfceckcecfgecgfcecffcecfgeimeccccccqedeebcccecbbccecgccccbbcbfcccc"
    "ceccfbblgccigkceeejfkgmdjgccccbbfbcccceccccfbgdbceccbbcceeccbbccbcbbbbdcbbcebbcecbbcbfcccddfbcccceccccdbbcbcecce"
    "deebgccigdefhfcececccggcccggdbdbdbcecceeecbbbbccccbdgcecbbecccqqccgcceeokgcbbcececcecececbbcgcicgcdbecgcbbccbbbb"
    "cebbcccbbccbbbbbbbbccbbcecgcbbcceecegcecciceccbbcecjfccdbejbgcbbbbddccccbbcbbbcbbbbbcbbbbccgcccbbcdcbecbbbbccbbb"
    "bbcbccbbccbbbbbbbcbbbbbbbbbbcbbbbbccbdbbbcbbbbdcbbccbbbcbbdcbcbcbbbbbbbddbbbbbbbbbbbbbccbdecbbbbcdedcbbbfbbccece"
    "hfccccbbbbccbbhfccccegdbceccbbcggcbbccbbbbbbbbccbbcddddcbbbbgidhebebcgcbddbbbecccchdcbbccmiccgigebbcccccdnigccce"
    "cgbdcgdddbcgbdefdcgecmeclbeibbdngeipbcbdceccccccccbbcbbccibdccbbbbcccegcccdbcobbccbcbbcdcbbchcbcdbcbdcbbffgffbbc"
    "eccccbbbcbecdcceecbbcdcdpcggkcecgggfifcgegccccbdbbecbbcceedbffgcbdmebncececcebdhhdcgececkcecffbcccgfcecffcecfgcc"
    "cggcecccbbbfccgdfccgfcecffceclcegfcecffcecnemchdecceoemgecegccbdcecbbcbfbbcccccccccioecggcebbedbcedfghegcecffcec"
    "cdgcegdccecffcecfbfccigccccccecckkcgfcecffcecfgccncecffcecfgebbggecgccibfgcccggccccecccccccefbcbbcecicgccecccggc"
    "egiccccccicgicldcceecieiccbbbbcbbcicgbbcegceccbbcbbcdddbccbbccbbbbbbbbccbbcddcebbbbcbbccccccgedcfcgcbdbcbcgcfbeb"
    "dbbiccgkcggeeccbdebjgecgicccccccbbcceccccccbbcecbdccgcceceijjicccecemgcbbncecffcecfgccclcecffcecfddcccbpcddcccck"
    "fcdcnecbheecfgecgfcecffcecrggcgdbcccdbbbg1ccccccicecgcbbcgeccbbceccqgedcdicddcbbdcmeebcdccececkceclccclcecffcecf"
    "ieddgieececlfnceckceclccncecffcec";
static const char iq2_xxs_gaps[] =
    "accccccgcecccggecgcgmicgeo1emmcs1k1acgkcgcemkcgmgcemouckycs1esgecgmecgcwyy2ek2scgkismgeogmsik1wk1ygmemu1q1g1io2q"
    "cgs1c1ae2q1u1scgwqic1yi1wc3ccgso1o1cu3sym1w4w2acggecggiekcgss1cieyiyik1egm1kqwk2i3ecgse1y1qek2e1gsgegc1kgy1a1u2s"
    "3ccy2w1m1qkg1g2i2i3agsy1e1o2e1e1ke3ic1u5e8gcgu1c1cmm2m2ucgeos1k1g1iwus1m3e3k2wgmg1uw1o2g1yuk3k6y1s5q1iw1e2w3s91e"
    "1w";
static const char iq2_xs_gaps[] =
    "accccccccccccecccccccecgcccececkccccccccccgcccecggecgscccecgkcgeoiucccccccecgccceccekcgscccecgkcgki1ccgoec1cyccc"
    "cccgegcggmsiccgs1cgusg1sekcccccccecgcccecgiccgscccecgkcgsmcoccess1kcccecgkcecmg1ccgs2cmw1wcgcqmuwe1u2q1qcccccccg"
    "kcgsskcgsgq1gu1iyecgqc2c1ck1gmq2iegckwuo2gmym1mecucccccccecgccccccgegcgscccecgkcgseqicgcoc2ccccececkcgsmqcgmg1sk"
    "iwg1ucgseii1ikugq1g3acccecggecgs1ccgeoc2a1e1yccgkisksig1wg1o1gwimqi1i1ckc4gycgsmimuc3yo1eqo2yse1s3k2a1y2m1ii1icc"
    "cecgiccgscwcccceskg1ms1kcqgecgccosqu1e1uu1m1cgqwkcwi3s1igikecgsoqyu1c2wuue1agg2m1mc1s3m1o1m2i1g1kcecki1u1ug1iece"
    "u1cs1k1o5ouukce1wgg2cc1uc1mq";
static const char iq2_s_gaps[] =
    "accccccccccccecccccccecccccccecgeeccccccccecgccceccccececgccgcgcccecgiccccceoeeeiicccccccecccccccccccccccgccccec"
    "ecgcccccccccececccccccecgcccecgkcccceoececgkcgscccecccceeccccccccecgeioccgccceiececgkiskcieck1imccccccceccecccec"
    "ccccccecceececgccccccccccccecccccccecgcccecqcecegcgegcqcgsccceccccececccccccecgcccecgkcccccccecgcccecgkcgsececgk"
    "cgs1accccceceicccecgkcycccecgkcgqwkgso1occcecccceeccgccigieoccgccgiccgcgkcgsimecegycqeccccececgcccecgkcgsececgkc"
    "goe1ccgsq1megcqcg1asccg2gwm1cmcucccccccccccecccccccccccgcgececgccceccccccgcccccccecgcccecgkcgcccggececgkcycccccc"
    "ccccccecccccccecgcccecgkcccccccecgcccecgiccgscccecgkcgswgceccccecgcccecgmgscccecgkcgsoocgs2cccceccccccceccccccce"
    "cgcccecqcccccccecgcccecgkcgsececgkcgqc1ccccccccecgcccecgkcgscccecgkcgs1ccgoe2ccccecgkcgik1ccgs2cq1queccecccecgec"
    "ecgmgscccecgkcgsqogso1giececgkcgs1ccgsiqoq2oqcg1oum1a3g1sicccececegcgccceiegcqceccccecgcccecqcgqceeccqcg1ucccccc"
    "ceicccecgkcgscccecgkcgsiucgqc2cegcqcg1micyw2awcmsiceccccggcccecgkcgsegcqcgi1mcgs1yecccecgkcgsoocgs1qei1gq1icgoe2"
    "ac1ie4cseeeigccg1mg1cw1igmec1eecqecgs1iogq3y2aq1y1uu1cckce1ku";
static const char iq3_xxs_gaps[] =
    "accfcebchjzcecfchedchlmiccfhchcekgoegbcl1jtuflmcegtq1zxuecvoqcfchcfcclbychhc1vcfchh1igcojnqle1j1oestm2zo1gchcfce"
    "dj1fccdchh1bebichgbcnbnuhe1se1hoyuk1b2rclx1chchcvnfgcojlc1bcfnvqps2jptggm1b1fsv1ovulocme2zupbqgr1e1f1ll1hov2zdco"
    "1yxxigqx1fo1gi1p1dle1jix3b1so1yqco1d1g1e1l1kg2s1h1l1x1oo1yccbsq1sk1q1bfwnov1hq1fcs2q";
static const char iq3_s_gaps[] =
    "abbdcbbbcccbegfcdcccfchddbbbcebeddecehnefgbecbdddedegdcccndigedchcdgecncedlecdggdgpkcmcefgecpfldcorphccmcefneubb"
    "cebcccbchdcocdjgbcdcefhdghcogckdcbeggdkdkhddbdggbefrglcfcnchecevhdghcp1nednc1bcfchmergibcccbcccdcebchccdcnbdcdcg"
    "deddedghyddkcfhckekdecdejcfchgolgjdhdezdhfjnblnicfk1ceuenclf1ahcccdhccfcdckgicchfcnqkeckgkcmzhefcebjcegoigfehrge"
    "nhclfkkntt1gcncl1jeggeddhhqkfcchgfggeucffekfpdgmfcfche1jcslbzmck1hzruyfllgzgegoeddmgfccfhj1ggjkfgnxfbpnfmggdmkm1"
    "kmtc2d1gco2dccmcvqqh1dwsglfgimfp2bopodzuv1b1pc2bedjcmcmgqhlpc1cdegdhrzydowegfy1qq1gx1n";

static Grids decoded;

static void decode(const char *gaps, int levels, uint64_t *points) {
    for (int number = 0; *gaps; gaps++) {
        if (*gaps <= '9') {
            number += 26 * (*gaps - '0');
            continue;
        }
        number += *gaps - 'a';
        for (int rest = number, shift = 0; rest; rest /= levels, shift += 8)
            *points |= (uint64_t)(rest % levels) << shift;
        points++;
    }
}

static void decode_all(void) {
    decode(iq1_gaps, 3, decoded.iq1);
    decode(iq2_xxs_gaps, 3, decoded.iq2_xxs);
    decode(iq2_xs_gaps, 3, decoded.iq2_xs);
    decode(iq2_s_gaps, 3, decoded.iq2_s);
    decode(iq3_xxs_gaps, 8, decoded.iq3_xxs);
    decode(iq3_s_gaps, 8, decoded.iq3_s);
}

const Grids *grids(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, decode_all);
    return &decoded;
}
